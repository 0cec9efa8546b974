/*
 * JSON lines: one object for each sample, each standing alone.
 *
 * This is a hot path: text that repeats is escaped once and then copied, and nothing calls printf.
 * The keys that every sample or frame has are written by name, and the others from their table.
 */
#include "format/json.h"

#include "format/format.h"
#include "model/places.h"
#include "model/spell.h"
#include "model/unit.h"

#define THREAD_CACHE_SIZE 256
#define MAX_CACHED_COMM 16
#define MAX_PLAIN_NAME 32
#define MAX_FRAME_TEXT_BYTES (8 * MIB)

/* A place's note: where its keys are in `frame_texts`, after the "ip" that it first had. */
struct frame_text {
	u64 ip;
	u32 start, length, ip_length;
};

_Static_assert(sizeof(struct frame_text) <= PLACE_NOTE_BYTES, "a place's note holds it");

/* The keys from "event" to "cpu", which change only with the thread. */
struct thread_text {
	const struct event_label *event;
	u32 pid, tid;
	char comm[MAX_CACHED_COMM + 1];
	struct buffer text;
};

/* What has been said of a path's build id. */
struct path_build {
	u32 build_id;	   /* in `build_ids`; the empty string stands for none */
	bool is_ambiguous; /* the path has had two, so each of its frames says which */
};

struct listed_key {
	const struct key *key;
	char *prefix; /* ,"name": */
	size_t prefix_length;
	struct buffer last_text, last_json; /* a text value is usually the one before it again */
};

/* The saved keys of one holder. */
struct key_list {
	ARRAY(struct listed_key) all;
};

struct json_state {
	u64 second;
	struct buffer line_start; /* up to the end of `second` */
	struct thread_text threads[THREAD_CACHE_SIZE];
	struct place_cache places;
	struct buffer frame_texts, scratch;
	struct key_list keys[IN_HARDWARE_MEMORY + 1];
	struct pool paths, build_ids;
	ARRAY(struct path_build) builds; /* by path */
};

static void add_text(struct buffer *out, const char *text, size_t length)
{
	buffer_add_char(out, '"');
	buffer_add_escaped(out, text, length, ESCAPE_JSON);
	buffer_add_char(out, '"');
}

void json_add_string(struct buffer *out, const char *text)
{
	if (text)
		add_text(out, text, strlen(text));
	else
		buffer_add_text(out, "null");
}

static void add_hex(struct buffer *out, u64 value)
{
	buffer_add_text(out, "\"0x");
	buffer_add_hex(out, value);
	buffer_add_char(out, '"');
}

static bool is_plain(char character)
{
	return (character >= '_' && character <= 'z') || (character >= '0' && character <= '9');
}

/* Nearly every field's name is a short identifier, which is copied in one pass. */
static void add_name(struct buffer *out, const char *name)
{
	char *end = buffer_reserve(out, MAX_PLAIN_NAME + sizeof("\"\":"));
	size_t length = 0;

	*end++ = '"';
	while (length < MAX_PLAIN_NAME && is_plain(name[length]))
		*end++ = name[length++];
	if (name[length]) {
		json_add_string(out, name);
	} else {
		*end++ = '"';
		buffer_commit(out, end);
	}
	buffer_add_char(out, ':');
}

static void add_items(struct buffer *out, const struct field *items, u32 count, bool are_named);

static void add_value(struct buffer *out, const struct field *field)
{
	if (field_is_exact_integer(field)) {
		buffer_add_signed(out, (s64)field->number);
	} else if (field_is_integer(field)) {
		add_hex(out, field->number);
	} else if (field->type == FIELD_TEXT) {
		add_text(out, field->text, field->length);
	} else if (field->type == FIELD_NULL) {
		buffer_add_text(out, "null");
	} else if (field->type == FIELD_BOOL) {
		spell_field(out, field);
	} else {
		buffer_add_char(out, field->type == FIELD_OBJECT ? '{' : '[');
		add_items(out, field->items, field->length, field->type == FIELD_OBJECT);
		buffer_add_char(out, field->type == FIELD_OBJECT ? '}' : ']');
	}
}

static void add_items(struct buffer *out, const struct field *items, u32 count, bool are_named)
{
	for (u32 i = 0; i < count; i++) {
		if (i)
			buffer_add_char(out, ',');
		if (are_named)
			add_name(out, items[i].name);
		add_value(out, &items[i]);
	}
}

static void add_repeated_text(struct buffer *out, struct listed_key *listed,
			      const struct field *value)
{
	struct buffer *text = &listed->last_text, *json = &listed->last_json;

	if (!text->length || text->length != value->length ||
	    memcmp(text->data, value->text, value->length) != 0) {
		text->length = json->length = 0;
		buffer_add(text, value->text, value->length);
		add_text(json, value->text, value->length);
	}
	buffer_add(out, json->data, json->length);
}

static void add_keys_of(struct json_state *state, struct buffer *out, enum key_holder which,
			const void *holder)
{
	struct field value;

	array_for_each(listed, &state->keys[which].all) {
		if (key_get_from(listed->key, holder, &state->scratch, &value)) {
			buffer_add(out, listed->prefix, listed->prefix_length);
			if (value.type == FIELD_TEXT)
				add_repeated_text(out, listed, &value);
			else if (value.type == FIELD_NULL)
				buffer_add_text(out, "null");
			else
				add_value(out, &value);
		}
	}
}

static void add_ip(struct buffer *out, u64 ip)
{
	buffer_add_text(out, "\"ip\":");
	if (ip)
		add_hex(out, ip);
	else
		buffer_add_text(out, "null");
}

static void add_build_id(struct buffer *out, const struct place *place)
{
	buffer_add_text(out, ",\"build_id\":");
	json_add_string(out, place->build_id);
}

static void forget_frame_texts(struct json_state *state)
{
	state->frame_texts.length = 0;
	place_cache_clear(&state->places);
}

enum build_id_use {
	BUILD_ID_UNSAID,
	BUILD_ID_ONCE,
	BUILD_ID_ALWAYS
};

/* A frame without "build_id" has the last one that was given for its path. */
static enum build_id_use note_build_id(struct json_state *state, const struct place *place)
{
	if (!place->dso)
		return BUILD_ID_UNSAID;

	u32 path = pool_add_text(&state->paths, place->dso);
	u32 build_id = pool_add_text(&state->build_ids, place->build_id ?: "");

	if (path == state->builds.count) {
		array_push(&state->builds, (struct path_build){ .build_id = build_id });
		return place->build_id ? BUILD_ID_ONCE : BUILD_ID_UNSAID;
	}

	struct path_build *build = &state->builds.items[path];

	if (build->build_id != build_id && !build->is_ambiguous) {
		build->is_ambiguous = true;
		forget_frame_texts(state);
	}
	return build->is_ambiguous ? BUILD_ID_ALWAYS : BUILD_ID_UNSAID;
}

static void add_new_frame(struct json_state *state, struct buffer *out, const struct frame *frame)
{
	enum build_id_use use = note_build_id(state, frame->place);
	struct buffer *texts = &state->frame_texts;
	struct place place = *frame->place;

	if (texts->length > MAX_FRAME_TEXT_BYTES)
		forget_frame_texts(state);

	struct frame_text *text = place_cache_note(&state->places, frame->place);

	*text = (struct frame_text){ .ip = frame->ip, .start = texts->length };
	add_ip(texts, frame->ip);
	text->ip_length = texts->length - text->start;
	place.build_id = NULL;
	add_keys_of(state, texts, IN_PLACE, &place);
	if (use == BUILD_ID_ALWAYS)
		add_build_id(texts, frame->place);
	text->length = texts->length - text->start;
	buffer_add(out, texts->data + text->start, text->length);
	if (use == BUILD_ID_ONCE)
		add_build_id(out, frame->place);
}

static void add_frame_keys(struct json_state *state, struct buffer *out, const struct frame *frame)
{
	const struct frame_text *text = place_cache_note(&state->places, frame->place);

	if (!text->length) {
		add_new_frame(state, out, frame);
	} else if (text->ip == frame->ip) {
		buffer_add(out, state->frame_texts.data + text->start, text->length);
	} else {
		/* Another process has the same file at another address. */
		add_ip(out, frame->ip);
		buffer_add(out, state->frame_texts.data + text->start + text->ip_length,
			   text->length - text->ip_length);
	}
	if (frame->inlined)
		buffer_add_text(out, ",\"inlined\":true");
}

static void add_thread_keys(struct json_state *state, struct buffer *out,
			    const struct sample *sample)
{
	struct thread_text *cached =
		&state->threads[(sample->tid + sample->event->index * 17) % THREAD_CACHE_SIZE];
	struct buffer *text = &cached->text;

	if (cached->event != sample->event || cached->tid != sample->tid ||
	    cached->pid != sample->pid || !streq(cached->comm, sample->comm)) {
		/* A name too long to remember must not match the next time. */
		cached->event = strlen(sample->comm) <= MAX_CACHED_COMM ? sample->event : NULL;
		cached->pid = sample->pid;
		cached->tid = sample->tid;
		strncpy(cached->comm, sample->comm, MAX_CACHED_COMM);
		text->length = 0;
		buffer_add_text(text, ",\"event\":");
		json_add_string(text, sample->event->name);
		if (!unit_goes_without_saying(sample->event)) {
			buffer_add_text(text, ",\"unit\":");
			json_add_string(text, unit_names[sample->event->unit]);
		}
		buffer_add_text(text, ",\"pid\":");
		buffer_add_unsigned(text, sample->pid);
		buffer_add_text(text, ",\"tid\":");
		buffer_add_unsigned(text, sample->tid);
		buffer_add_text(text, ",\"comm\":");
		json_add_string(text, sample->comm);
		buffer_add_text(text, ",\"cpu\":");
	}
	buffer_add(out, text->data, text->length);
}

static void add_memory(struct json_state *state, struct buffer *out,
		       const struct memory_access *memory)
{
	buffer_add_text(out, ",\"mem\":");

	size_t first_comma = out->length;

	add_keys_of(state, out, IN_MEMORY, memory);
	if (memory->source != MEMORY_SOURCE_TIMER)
		add_keys_of(state, out, IN_HARDWARE_MEMORY, memory);
	out->data[first_comma] = '{';
	buffer_add_char(out, '}');
}

static void add_stack(struct json_state *state, struct buffer *out, const struct frame *stack,
		      u32 depth, enum stack_end end)
{
	buffer_add_text(out, ",\"stack\":[");
	for (u32 i = 0; i < depth; i++) {
		buffer_add_char(out, '{');
		add_frame_keys(state, out, &stack[i]);
		buffer_add_text(out, "},");
	}
	if (depth)
		out->length--;
	buffer_add_text(out, "],\"stack_end\":");
	json_add_string(out, stack_end_names[end]);
}

static void add_waker(struct json_state *state, struct buffer *out, const struct waker *waker)
{
	buffer_add_text(out, ",\"waker\":");
	if (!waker) {
		buffer_add_text(out, "null");
		return;
	}

	size_t first_comma = out->length;

	add_keys_of(state, out, IN_WAKER, waker);
	out->data[first_comma] = '{';
	if (waker->stack_end)
		add_stack(state, out, waker->stack, waker->depth, waker->stack_end);
	buffer_add_char(out, '}');
}

static void add_time(struct json_state *state, struct buffer *out, u64 time)
{
	struct buffer *start = &state->line_start;

	if (!start->length || state->second != time / NS_PER_SEC) {
		state->second = time / NS_PER_SEC;
		start->length = 0;
		buffer_add_text(start, "{\"time\":");
		buffer_add_unsigned(start, state->second);
	}
	buffer_add(out, start->data, start->length);
	buffer_add_microseconds(out, time);
}

static void write_sample(struct format_context *context, const struct sample *sample)
{
	struct json_state *state = context->state;
	struct buffer *out = context->out;

	add_time(state, out, sample->time);
	add_thread_keys(state, out, sample);
	if (sample->cpu == CPU_UNKNOWN)
		buffer_add_text(out, "null");
	else
		buffer_add_unsigned(out, sample->cpu);
	buffer_add_text(out, ",\"period\":");
	buffer_add_unsigned(out, sample->period);
	if (sample->ended) {
		buffer_add_text(out, ",\"ended\":");
		buffer_add_unsigned(out, sample->ended / NS_PER_SEC);
		buffer_add_microseconds(out, sample->ended);
	}
	buffer_add_char(out, ',');
	add_frame_keys(state, out, &sample->leaf);
	if (sample->has_datum)
		add_keys_of(state, out, IN_DATUM, &sample->datum);
	if (sample->next_datum.address)
		add_keys_of(state, out, IN_NEXT_DATUM, &sample->next_datum);
	if (sample->memory.source)
		add_memory(state, out, &sample->memory);
	if (sample->has_fields) {
		buffer_add_text(out, ",\"fields\":{");
		add_items(out, sample->fields, sample->field_count, true);
		buffer_add_char(out, '}');
	}
	for (u32 i = 0; i < sample->extra_count; i++) {
		buffer_add_text(out, ",\"");
		buffer_add_text(out, sample->extras[i].name);
		buffer_add_text(out, "\":");
		add_value(out, &sample->extras[i]);
	}
	if (sample->stack_end)
		add_stack(state, out, sample->stack, sample->depth, sample->stack_end);
	if (sample->has_waker)
		add_waker(state, out, sample->waker);
	buffer_add_text(out, "}\n");
}

static void write_loss(struct format_context *context, const struct loss *loss)
{
	struct buffer *out = context->out;

	add_time(context->state, out, loss->time);
	buffer_add_text(out, ",\"event\":\"lost\",\"of\":");
	json_add_string(out, loss->event->name);
	buffer_printf(out, ",\"lost\":%lu}\n", loss->count);
}

static void start(struct format_context *context)
{
	struct json_state *state = context->state;

	for (const struct key *key = sample_keys; key->name; key++) {
		if (!key_is_saved(key))
			continue;

		char *prefix = xasprintf(",\"%s\":", key_short_name(key));

		array_push(&state->keys[key->holder].all,
			   (struct listed_key){
				   .key = key, .prefix = prefix, .prefix_length = strlen(prefix) });
	}
}

static void deinit(void *pointer)
{
	struct json_state *state = pointer;

	for (size_t i = 0; i < THREAD_CACHE_SIZE; i++)
		free(state->threads[i].text.data);
	for (size_t i = 0; i < ARRAY_SIZE(state->keys); i++) {
		array_for_each(listed, &state->keys[i].all) {
			free(listed->prefix);
			free(listed->last_text.data);
			free(listed->last_json.data);
		}
		free(state->keys[i].all.items);
	}
	place_cache_clear(&state->places);
	free(state->frame_texts.data);
	free(state->line_start.data);
	free(state->scratch.data);
	pool_clear(&state->paths);
	pool_clear(&state->build_ids);
	free(state->builds.items);
}

const struct format json_format = {
	.name = "json",
	.extensions = "|json|jsonl|ndjson|",
	.is_verbatim = true,
	.state_size = sizeof(struct json_state),
	.start = start,
	.sample = write_sample,
	.loss = write_loss,
	.deinit = deinit,
};
