/* What has been taken from the kernel's rings and not yet handed on. It has no lock of its own. */
#pragma once

#include "base/buffer.h"
#include "capture/record.h"
#include "model/change.h"

/* Past these, records stay in the rings, which count what they then lose. */
#define BACKLOG_RECORD_BYTES (48 * MIB)
#define BACKLOG_CHANGE_BYTES (8 * MIB)

/* What is copied into a batch is still in the CPU's cache when it is read. */
#define BATCH_BYTES (128 * KIB)
#define BATCH_LENT_BYTES MIB

/*
 * Records in time order, one after another. Copying a stack costs more than unwinding it, so a
 * batch that is resolved at once only borrows its stacks from the rings, and leaves room for them.
 */
struct batch {
	struct batch *next;
	struct buffer records;
	size_t lent_bytes;
	u64 reached; /* with it, every record from before this time has been taken */
};

static inline bool batch_is_full(const struct batch *batch)
{
	return batch->records.length - batch->lent_bytes >= BATCH_BYTES ||
	       batch->lent_bytes >= BATCH_LENT_BYTES;
}

/* Appends a record, whose stack it borrows. Returns the batch's copy. */
struct record *batch_borrow(struct batch *batch, const struct record *record);

/* Copies the borrowed stacks, after which the rings may be written over. It may be being read. */
void batch_end_loans(struct batch *batch);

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

void changes_add(struct buffer *changes, const struct change *change);

/* Hands each change to `handle`, and empties the buffer. */
void changes_flush(struct buffer *changes, void (*handle)(void *context, const struct change *),
		   void *context);
