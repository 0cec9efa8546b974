#include "model/places.h"

#include "base/alloc.h"

void *place_cache_add(struct place_cache *cache, struct place *place)
{
	/* Ids are consecutive, so no place is evicted until every slot has been used. */
	static _Atomic u64 last_id;

	if (!place->id)
		place->id = ++last_id;
	if (!cache->slots)
		cache->slots = xcalloc(PLACE_CACHE_SLOTS, sizeof(*cache->slots));

	struct place_slot *slot = &cache->slots[place->id % PLACE_CACHE_SLOTS];

	*slot = (struct place_slot){ .id = place->id };
	return slot->note;
}

void place_cache_clear(struct place_cache *cache)
{
	free(cache->slots);
	cache->slots = NULL;
}
