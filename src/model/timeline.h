/*
 * Weights over time, at a resolution that coarsens as the run grows, so that its size follows the
 * number of distinct things and not of samples.
 */
#pragma once

#include "base/alloc.h"
#include "base/table.h"

#define TIMELINE_BUCKETS 512

struct cell {
	u64 what; /* a stack's node, or an address */
	u32 event, thread;
	u64 first, last; /* times, in units of 2^time_shift nanoseconds */
	u64 weight;
	u32 note; /* the caller's, kept from the first sample */
};

/*
 * Zeroed, it is empty. With a `what_limit`, low bits of `what` are dropped until few enough remain.
 */
struct timeline {
	size_t what_limit;
	u32 time_shift, what_shift;
	u64 earliest, latest;
	ARRAY(struct cell) cells;
	struct table by_key, whats;
};

/* The cell's times are in nanoseconds, and its `what` is whole. */
void timeline_add(struct timeline *timeline, struct cell cell);
void timeline_deinit(struct timeline *timeline);
