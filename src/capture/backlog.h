/* What has been taken from the kernel's rings and not yet handed on. It has no lock of its own. */
#pragma once

#include "base/buffer.h"
#include "bpf/records.h"
#include "model/change.h"

/* Past these, records stay in the rings, which count what they then lose. */
#define BACKLOG_RECORD_BYTES (48 * MIB)
#define BACKLOG_CHANGE_BYTES (8 * MIB)

/* Small enough to be still in the CPU's cache when it is read. */
#define BATCH_BYTES (128 * KIB)

/* Records in time order, one after another. */
struct batch {
	struct batch *next;
	struct buffer records;
	u64 reached; /* with it, every record from before this time has been taken */
};

/* Zeroed, it is empty. */
struct backlog {
	struct batch *first, *last, *spare;
	size_t batch_count;
	struct buffer changes;
};

void backlog_deinit(struct backlog *backlog);

/* Returns the batch to add to, or NULL if the backlog is full. */
struct batch *backlog_last(struct backlog *backlog);

/* Removes the oldest batch, which goes back through backlog_recycle(). Returns NULL if empty. */
struct batch *backlog_take(struct backlog *backlog);
void backlog_recycle(struct backlog *backlog, struct batch *batch);

/* Appends a record, less the part of its stack that is not in use, and returns the copy. */
struct record *record_copy(struct buffer *to, const struct record *record);

static inline size_t record_size(const struct record *record)
{
	size_t size = sizeof(*record) + record->payload_size;
	const struct stack_capture *stack = (const void *)((const u8 *)record + size);

	return record->has_stack ? size + sizeof(*stack) + stack->user_bytes : size;
}

void changes_add(struct buffer *changes, const struct change *change);

/* Hands each change to `handle`, and empties the buffer. */
void changes_flush(struct buffer *changes, void (*handle)(void *context, const struct change *),
		   void *context);
