/*
 * What one sink has worked out about places. A place may be freed at any time, so the cache goes
 * by its id, which no other place ever has. Its size is fixed: a newer place evicts an older one.
 */
#pragma once

#include "model/sample.h"

#define PLACE_CACHE_SLOTS (1 << 16)
#define PLACE_NOTES 4

struct place_slot {
	u64 id;
	u32 notes[PLACE_NOTES];
};

/* Zeroed, it is empty. */
struct place_cache {
	struct place_slot *slots;
};

u32 *place_cache_add(struct place_cache *cache, struct place *place);

/* Returns the sink's PLACE_NOTES numbers for the place, which are 0 at first and once evicted. */
static inline u32 *place_cache_notes(struct place_cache *cache, struct place *place)
{
	if (cache->slots && place->id) {
		struct place_slot *slot = &cache->slots[place->id % PLACE_CACHE_SLOTS];

		if (slot->id == place->id)
			return slot->notes;
	}
	return place_cache_add(cache, place);
}

/* Leaves the cache empty. */
void place_cache_clear(struct place_cache *cache);
