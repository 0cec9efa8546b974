/* Keeps samples past the call that received them. Those with the same stack or text share it. */
#pragma once

#include "base/pool.h"
#include "model/places.h"

/* Zeroed, it is empty. */
struct sample_store {
	struct pool strings, places, lists;
	struct place_cache copies;
};

void sample_store_deinit(struct sample_store *store);

/*
 * Returns a copy that lasts as long as the store does, without its fields and its waker. Its
 * extras must be text. Keep every sample before any copy is given to a sink.
 */
struct sample sample_store_copy(struct sample_store *store, const struct sample *sample);
