/* Turns the starts, parts and ends of waits off the CPU into samples. */
#pragma once

#include "base/table.h"
#include "capture/merge.h"

/* Zeroed, it is empty. */
struct waits {
	struct table by_tid;
};

/*
 * Takes a RECORD_OFF_CPU_* record. Returns a sample that is valid until the next call, or NULL.
 * With `is_last`, a part is reported however recently the previous one was.
 */
const struct record *waits_update(struct waits *waits, const struct record *record, bool is_last);

/* Forgets the threads that nothing has been heard of since `time`. */
void waits_forget(struct waits *waits, u64 time);
void waits_deinit(struct waits *waits);
