/*
 * Weights over time, at a resolution that coarsens as the run grows, so that its size follows the
 * number of distinct things and not of samples.
 *
 * Things times threads times buckets can still be millions of cells. So when there are many, each
 * thing's light cells are merged with their neighbours in time. Sums over all time stay exact, and
 * so do heavy cells: a merged one has at most 1/65,536 of its event's weight.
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
	u32 note;	/* the caller's, kept from the first sample */
	bool is_merged; /* its weight lies anywhere between its times */
};

/*
 * Zeroed, it is empty. With a `what_limit`, low bits of `what` are dropped until few enough remain.
 */
struct timeline {
	size_t what_limit;
	bool is_exact; /* no cells are merged */
	size_t count_after_merging;
	u32 time_shift, what_shift;
	u64 earliest, latest;
	ARRAY(struct cell) cells;
	struct table by_key, whats;
};

/* The cell's times are in nanoseconds, and its `what` is whole. */
void timeline_add(struct timeline *timeline, struct cell cell);

/* Whether the next cell will have others merged. */
bool timeline_is_full(const struct timeline *timeline);

/* An exact timeline of events and threads alone. It begins as a copy, with every `what` dropped. */
void timeline_copy_activity(struct timeline *activity, const struct timeline *source);
void timeline_add_activity(struct timeline *activity, struct cell cell);

void timeline_deinit(struct timeline *timeline);
