/* Finds the parts of a record. */
#pragma once

#include "base/util.h"
#include "bpf/records.h"

/* These two give where the part would be, even if the record lacks it. */
static inline struct statement *record_statement(const struct record *record)
{
	return (void *)((u8 *)(record + 1) + record->payload_size);
}

static inline struct stack_capture *record_stack(const struct record *record)
{
	return (void *)(record_statement(record) + record->has_statement);
}

static inline size_t record_size(const struct record *record)
{
	const struct stack_capture *stack = record_stack(record);
	size_t size = (const u8 *)stack - (const u8 *)record;

	return record->has_stack ? size + sizeof(*stack) + stack->user_bytes : size;
}
