/*
 * What one sink has worked out about places. A place may be freed at any time, so the cache goes
 * by its id, which no other place ever has. Its size is fixed: a newer place evicts an older one.
 */
#pragma once

#include "model/sample.h"

#define PLACE_CACHE_SLOTS (1 << 16)
#define PLACE_NOTE_BYTES 24

struct place_slot {
	u64 id;
	char note[PLACE_NOTE_BYTES];
};

/* Zeroed, it is empty. */
struct place_cache {
	struct place_slot *slots;
};

void *place_cache_add(struct place_cache *cache, struct place *place);

/* Returns the sink's room for the place, zeroed at first and once evicted, until the next call. */
static inline void *place_cache_note(struct place_cache *cache, struct place *place)
{
	if (cache->slots && place->id) {
		struct place_slot *slot = &cache->slots[place->id % PLACE_CACHE_SLOTS];

		if (slot->id == place->id)
			return slot->note;
	}
	return place_cache_add(cache, place);
}

/* Leaves the cache empty. */
void place_cache_clear(struct place_cache *cache);
