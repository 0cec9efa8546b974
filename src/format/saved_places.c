#include "format/saved_places.h"

#include "base/reach.h"

#define MAX_BYTES (32 * MIB)
#define GUESSES (1 << 16)

void saved_places_init(struct saved_places *places)
{
	*places = (struct saved_places){ .guesses = xcalloc(GUESSES, sizeof(*places->guesses)) };
	for (const struct key *key = sample_keys; key->name; key++) {
		if (key->holder == IN_PLACE)
			array_push(&places->keys, key);
	}
}

static struct saved_file *file_of(struct saved_places *places, const char *path)
{
	u32 id = pool_add_text(&places->paths, path ?: "");

	if (id == places->files.count)
		array_push(&places->files, xcalloc(1, sizeof(struct saved_file)));
	return places->files.items[id];
}

/* Spells all of the place's keys as one run of bytes: for each, its type and then its value. */
static void spell_identity(struct saved_places *places, const struct place *place)
{
	struct buffer *identity = &places->identity;
	struct field value;

	identity->length = 0;
	buffer_add_char(identity, (char)place->kind);
	array_for_each(key, &places->keys) {
		if (!key_get_from(*key, place, &places->scratch, &value))
			value.type = FIELD_NULL;
		buffer_add_char(identity, (char)value.type);
		if (value.type == FIELD_TEXT)
			buffer_add(identity, value.text, value.length + 1);
		else if (value.type != FIELD_NULL)
			buffer_add(identity, &value.number, sizeof(value.number));
	}
}

/* The copy's strings are those in its identity. */
static struct place *copy_place(const struct saved_places *places, const struct place *wanted,
				const char *identity)
{
	struct place *place = xclone(wanted, sizeof(*wanted));
	const char *at = identity + 1;

	array_for_each(key, &places->keys) {
		enum field_type type = (u8)*at++;

		if (type == FIELD_TEXT) {
			struct field text = field_of_text(NULL, at);

			key_set(*key, place, &text);
			at += text.length + 1;
		} else if (type != FIELD_NULL) {
			at += sizeof(u64);
		}
	}
	return place;
}

/* JSON does not say it. */
static enum place_kind kind_of(const struct place *place, u64 ip)
{
	if (is_kernel_address(ip) || (!ip && place->dso && streq(place->dso, "[kernel]")))
		return PLACE_KERNEL;
	return place->dso && streq(place->dso, "[jit]") ? PLACE_JIT : PLACE_USER;
}

void saved_places_intern(struct saved_places *places, struct saved_frame *saved,
			 struct place wanted)
{
	struct saved_file *file = file_of(places, wanted.dso);

	if (saved->states_build_id && wanted.build_id && wanted.dso)
		file->build_id = pool_get(&places->build_ids,
					  pool_add_text(&places->build_ids, wanted.build_id));
	else if (saved->states_build_id)
		file->build_id = NULL;
	wanted.id = 0;
	wanted.build_id = file->build_id;
	wanted.kind = kind_of(&wanted, saved->frame.ip);
	spell_identity(places, &wanted);

	u32 id = pool_add(&places->identities, places->identity.data, places->identity.length);

	if (id == places->places.count) {
		array_push(&places->places,
			   copy_place(places, &wanted, pool_get(&places->identities, id)));
		/* Build ids are compared by their addresses. */
		places->places.items[id]->build_id = file->build_id;
		places->bytes += 2 * places->identity.length + 2 * sizeof(wanted);
	}
	saved->frame.place = places->places.items[id];
	saved->file = file;
}

u32 *saved_places_guess(struct saved_places *places, const char *text, const struct frame *after)
{
	uintptr_t seed = after && after->inlined ? (uintptr_t)after->place : 0;

	return &places->guesses[hash_bytes(text, GUESS_BYTES, seed) % GUESSES];
}

const struct saved_frame *saved_places_confirm(struct saved_places *places, u32 guess,
					       const char *text, const char *end)
{
	if (!guess || guess > places->frames.count)
		return NULL;

	const struct saved_frame *saved = &places->frames.items[guess - 1];

	if (saved->text->size >= end - text ||
	    memcmp(saved->text->bytes, text, saved->text->size) != 0)
		return NULL;
	if (saved->file->build_id != saved->frame.place->build_id) {
		if (!saved->states_build_id)
			return NULL;
		saved->file->build_id = saved->frame.place->build_id;
	}
	return saved;
}

u32 saved_places_find(const struct saved_places *places, const char *text, size_t length)
{
	const struct pool_item *known = pool_find(&places->texts, text, length);

	return known ? known->id + 1 : 0;
}

u32 saved_places_remember(struct saved_places *places, const char *text, size_t length,
			  const struct saved_frame *saved)
{
	u32 id = pool_add(&places->texts, text, length);

	if (id == places->frames.count)
		places->bytes += length + 3 * sizeof(*saved);
	*array_reach(&places->frames, id) = *saved;
	places->frames.items[id].text = places->texts.all.items[id];
	return id + 1;
}

static void forget_places(struct saved_places *places)
{
	array_for_each(place, &places->places)
		free(*place);
	pool_clear(&places->identities);
	pool_clear(&places->texts);
	places->places.count = places->frames.count = places->bytes = 0;
}

void saved_places_trim(struct saved_places *places)
{
	if (places->bytes > MAX_BYTES)
		forget_places(places);
}

void saved_places_forget_build_ids(struct saved_places *places)
{
	array_for_each(file, &places->files)
		(*file)->build_id = NULL;
}

void saved_places_deinit(struct saved_places *places)
{
	forget_places(places);
	array_for_each(file, &places->files)
		free(*file);
	pool_clear(&places->paths);
	pool_clear(&places->build_ids);
	free(places->places.items);
	free(places->frames.items);
	free(places->guesses);
	free(places->keys.items);
	free(places->files.items);
	free(places->identity.data);
	free(places->scratch.data);
}
