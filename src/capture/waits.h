/* Turns the records of waits off the CPU into a sample for each state. */
#pragma once

#include "base/table.h"
#include "capture/backlog.h"

/* Set the first two in a zeroed struct. */
struct waits {
	u64 min_block_ns;
	bool are_whole;	   /* only a wait's end knows its waker, so nothing is reported before */
	bool is_finishing; /* a wait is reported however recently it last was */
	struct table by_tid;
};

static inline bool record_is_of_wait(const struct record *record)
{
	return record->kind >= RECORD_WAIT_START && record->kind <= RECORD_WAKER;
}

/*
 * Takes such a record, and adds the samples that it completes to the batch, stamped `time`. The
 * record of a sample's waker comes just before it.
 */
void waits_update(struct waits *waits, const struct record *record, struct batch *batch, u64 time);

/* Forgets the threads that nothing has been heard of since `time`. */
void waits_forget(struct waits *waits, u64 time);
void waits_deinit(struct waits *waits);
