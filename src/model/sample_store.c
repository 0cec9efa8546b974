#include "model/sample_store.h"

void sample_store_deinit(struct sample_store *store)
{
	pool_clear(&store->strings);
	pool_clear(&store->places);
	pool_clear(&store->lists);
	place_cache_clear(&store->copies);
}

static void *keep(struct pool *pool, const void *bytes, size_t size)
{
	return (void *)pool_get(pool, pool_add(pool, bytes, size));
}

static const char *keep_text(struct sample_store *store, const char *text)
{
	return text ? keep(&store->strings, text, strlen(text)) : NULL;
}

static struct place *keep_place(struct sample_store *store, struct place *place)
{
	struct place *known = *(struct place **)place_cache_note(&store->copies, place), copy;

	if (known)
		return known;
	/* With its padding, which the pool compares too. */
	memcpy(&copy, place, sizeof(copy));
	copy.sym = keep_text(store, place->sym);
	copy.dso = keep_text(store, place->dso);
	copy.file = keep_text(store, place->file);
	copy.build_id = keep_text(store, place->build_id);
	copy.inlined_into = place->inlined_into ? keep_place(store, place->inlined_into) : NULL;
	copy.id = 0;
	known = keep(&store->places, &copy, sizeof(copy));
	*(struct place **)place_cache_note(&store->copies, place) = known;
	return known;
}

static const struct frame *keep_stack(struct sample_store *store, const struct sample *sample)
{
	AUTO_FREE struct frame *stack = xcalloc(sample->depth + 1, sizeof(*stack));

	for (u32 i = 0; i < sample->depth; i++) {
		stack[i].ip = sample->stack[i].ip;
		stack[i].place = keep_place(store, sample->stack[i].place);
		stack[i].inlined = sample->stack[i].inlined;
	}
	return keep(&store->lists, stack, sample->depth * sizeof(*stack));
}

static const struct field *keep_extras(struct sample_store *store, const struct sample *sample)
{
	AUTO_FREE struct field *extras = xcalloc(sample->extra_count + 1, sizeof(*extras));

	for (u32 i = 0; i < sample->extra_count; i++)
		extras[i] = field_of_text(sample->extras[i].name,
					  keep_text(store, sample->extras[i].text));
	return keep(&store->lists, extras, sample->extra_count * sizeof(*extras));
}

struct sample sample_store_copy(struct sample_store *store, const struct sample *sample)
{
	struct sample copy = *sample;

	copy.comm = keep_text(store, sample->comm);
	copy.leaf.place = keep_place(store, sample->leaf.place);
	copy.stack = keep_stack(store, sample);
	copy.datum.region = keep_text(store, sample->datum.region);
	copy.datum.variable = keep_text(store, sample->datum.variable);
	copy.extras = keep_extras(store, sample);
	copy.has_fields = copy.has_waker = false;
	copy.field_count = 0;
	return copy;
}
