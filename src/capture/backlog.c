#include "capture/backlog.h"

#include "base/alloc.h"

/* An epilogue's unwind rules, and a call that has just returned, leave words below the pointer. */
#define BYTES_BELOW_STACK_POINTER 128

static void batch_destroy(struct batch *batch)
{
	if (batch)
		free(batch->records.data);
	free(batch);
}

void backlog_deinit(struct backlog *backlog)
{
	while (backlog->first)
		batch_destroy(backlog_take(backlog));
	batch_destroy(backlog->spare);
	free(backlog->changes.data);
}

struct batch *backlog_last(struct backlog *backlog)
{
	if (backlog->last && !batch_is_full(backlog->last))
		return backlog->last;
	if (backlog->batch_count >= BACKLOG_RECORD_BYTES / BATCH_BYTES)
		return NULL;

	struct batch *batch = backlog->spare ?: xcalloc(1, sizeof(*batch));

	*(backlog->last ? &backlog->last->next : &backlog->first) = batch;
	backlog->last = batch;
	backlog->spare = NULL;
	backlog->batch_count++;
	return batch;
}

struct batch *backlog_take(struct backlog *backlog)
{
	struct batch *batch = backlog->first;

	if (!batch)
		return NULL;
	backlog->first = batch->next;
	if (!backlog->first)
		backlog->last = NULL;
	backlog->batch_count--;
	return batch;
}

void backlog_recycle(struct backlog *backlog, struct batch *batch)
{
	batch_destroy(backlog->spare);
	batch->next = NULL;
	batch->records.length = batch->lent_bytes = 0;
	backlog->spare = batch;
}

/* BPF copies whole pages. Returns how much to skip, and shortens `stack` to what is in use. */
static size_t trim_to_used(struct stack_capture *stack)
{
	u64 lowest = (stack->registers[WORD_SP] - BYTES_BELOW_STACK_POINTER) & -sizeof(u64);
	u64 skipped = lowest - stack->base;

	/* A chain of return addresses has no base. */
	if (!stack->base || skipped >= stack->user_bytes)
		return 0;
	stack->base = lowest;
	stack->user_bytes -= skipped;
	return skipped;
}

/* Copies all but the user's stack. */
static struct record *record_borrow(struct buffer *to, const struct record *record)
{
	struct record *copy = (struct record *)buffer_reserve(to, record_size(record));

	*copy = *record;
	if (record->payload_size)
		memcpy(copy + 1, record + 1, record->payload_size);
	if (record->has_statement)
		memcpy(record_statement(copy), record_statement(record),
		       offsetof(struct statement, text) + record_statement(record)->length);
	if (record->has_stack) {
		const struct stack_capture *whole = record_stack(record);
		struct stack_capture *stack = record_stack(copy);

		memcpy(stack, whole, (u8 *)&whole->kernel[whole->kernel_depth] - (u8 *)whole);
		stack->lent_at = (u64)(whole + 1) + trim_to_used(stack);
	}
	to->length += record_size(copy);
	return copy;
}

static void end_loan(struct record *record)
{
	struct stack_capture *stack = record_stack(record);

	if (!record->has_stack || !stack->lent_at)
		return;
	memcpy(stack + 1, (const void *)stack->lent_at, stack->user_bytes);
	__atomic_store_n(&stack->lent_at, 0, __ATOMIC_RELEASE);
}

struct record *record_copy(struct buffer *to, const struct record *record)
{
	struct record *copy = record_borrow(to, record);

	end_loan(copy);
	return copy;
}

struct record *batch_borrow(struct batch *batch, const struct record *record)
{
	struct record *copy = record_borrow(&batch->records, record);

	/* A chain of return addresses has no base, and is short. */
	if (copy->has_stack && record_stack(copy)->base)
		batch->lent_bytes += record_stack(copy)->user_bytes;
	else
		end_loan(copy);
	return copy;
}

void batch_end_loans(struct batch *batch)
{
	for (size_t at = 0; batch->lent_bytes && at < batch->records.length;) {
		struct record *record = (struct record *)(batch->records.data + at);

		end_loan(record);
		at += record_size(record);
	}
	batch->lent_bytes = 0;
}

static size_t path_room(const char *path)
{
	return roundup(strlen(path) + 1, sizeof(u64));
}

void changes_add(struct buffer *changes, const struct change *change)
{
	const char *path = change->mapping.path ?: "";

	buffer_add(changes, change, sizeof(*change));
	stpcpy(buffer_reserve(changes, path_room(path)), path);
	changes->length += path_room(path);
}

void changes_flush(struct buffer *changes, void (*handle)(void *context, const struct change *),
		   void *context)
{
	for (size_t at = 0; at < changes->length;) {
		struct change *change = (struct change *)(changes->data + at);

		change->mapping.path = (const char *)(change + 1);
		at += sizeof(*change) + path_room(change->mapping.path);
		handle(context, change);
	}
	changes->length = 0;
}
