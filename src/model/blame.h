/*
 * A memory sample's `ip` is the access, which the interrupt comes after. The stacks in recordings
 * of version 0.1 start at the interrupt.
 */
#pragma once

#include "base/alloc.h"
#include "model/sample.h"

/* Zeroed, it is ready. Its owner frees `stack.items`. */
struct blamed_sample {
	struct sample sample;
	ARRAY(struct frame) stack;
};

/* Returns the sample itself, or a copy in `room` whose stack starts at its `ip`. */
const struct sample *blame_own_leaf(const struct sample *sample, struct blamed_sample *room);
