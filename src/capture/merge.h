/* Reads BPF ring buffers in place, and merges their records by time. */
#pragma once

#include "base/util.h"
#include "bpf/records.h"

/* A record reaches its ring just after it takes its time, so the merge stays this far behind. */
#define MERGE_SLACK_NS (2 * NS_PER_MS)
#define MERGE_RETRY_NS NS_PER_MS

/* The memory that a BPF ring buffer shares with its reader. */
struct ring {
	u64 *consumer;
	const u64 *producer;
	const u8 *data; /* the start is mapped again after the end, so no record wraps */
	u64 size;

	u64 position, known_end;
	const struct record *head;
	u32 head_size;
};

enum merge_result {
	MERGE_REACHED, /* everything up to the horizon was handed over */
	MERGE_MORE,    /* the handler has had enough */
	MERGE_BLOCKED, /* a program was preempted in the middle of a record */
};

/* Returns whether it wants more. */
typedef bool record_handler(void *context, const struct record *record);

/* Hands over, in order, the records from before `horizon`. Reorders `rings`. */
enum merge_result merge_rings(struct ring **rings, size_t count, u64 horizon,
			      record_handler *handle, void *context);

/* Lets the kernel write over the records that have been handed over. */
void merge_release(struct ring **rings, size_t count);

static inline u64 ring_used(const struct ring *ring)
{
	return __atomic_load_n(ring->producer, __ATOMIC_RELAXED) - *ring->consumer;
}
