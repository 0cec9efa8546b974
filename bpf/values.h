/* The arguments and results of system calls, probes and calls, with the strings that they point to.
 */
#pragma once

#include "emit.h"

#define FEW_VALUES 3
#define SHORT_STRING 256
#define LONG_STRING 4096
/* A power of two, so that an index is easily proved to be within it. */
#define VALUE_ROOM 16

/* The strings that a call's start copied. */
struct saved_strings {
	__u16 readable[MAX_STRINGS];
	__u16 unused;
	char slots[][SAVED_STRING];
};

static __always_inline void take_syscall_arguments(__u64 *values, const __u64 *registers)
{
	const int words[] = SYSCALL_ARG_WORDS;

#pragma unroll
	for (int i = 0; i < CALL_ARGS; i++)
		values[i] = registers[words[i]];
}

static __always_inline void take_function_arguments(__u64 *values, const __u64 *registers,
						    __u32 event)
{
	const int c_words[] = CALL_ARG_WORDS, go_words[] = GO_ARG_WORDS;
	__u64 is_go = -(__u64)((event_state(event)->flags & FOLLOWS_GO) / FOLLOWS_GO);

	/* A branch would double the verifier's work on all that follows. */
	barrier_var(is_go);
#pragma unroll
	for (int i = 0; i < CALL_ARGS; i++)
		values[i] = (registers[go_words[i]] & is_go) | (registers[c_words[i]] & ~is_go);
}

/*
 * Copies an event's `index`th string. Returns its length with the terminator, or less than 1. A Go
 * string has none, and its length is the next value.
 */
static __always_inline long read_string(char *to, __u32 size, const __u64 *values,
					const struct event_state *state, __u32 index)
{
	__u32 at = state->string_values[index] % (VALUE_ROOM / 2);
	__u64 room = size;

	if (state->flags & FOLLOWS_GO) {
		room = values[at + 1] + 1;
		barrier_var(room);
		if (room > size)
			room = size;
		if (room == 1) {
			*to = '\0';
			return 1;
		}
	} else {
		at = state->string_values[index] % VALUE_ROOM;
	}
	/* Only the kernel's own functions may point into the kernel. */
	if (state->flags & IS_IN_KERNEL && is_kernel_address(values[at]))
		return bpf_probe_read_kernel_str(to, room, (void *)values[at]);
	return bpf_probe_read_user_str(to, room, (void *)values[at]);
}

/* Returns false if a string did not fit its slot. `saved` may be NULL. */
static __always_inline bool fill_strings(struct values_payload *payload, __u32 event,
					 __u32 slot_size, const struct saved_strings *saved)
{
	const struct event_state *state = event_state(event);

	payload->slot_size = slot_size;
	for (__u32 i = 0; i < MAX_STRINGS && i < state->string_count; i++) {
		char *slot = &payload->slots[(__u64)i * slot_size];
		long length = saved && i < settings.saved_strings && saved->readable[i] ?
				      bpf_probe_read_kernel_str(slot, slot_size, saved->slots[i]) :
				      read_string(slot, slot_size, payload->values, state, i);

		payload->readable[i] = length > 0;
		if (length == slot_size && slot_size == SHORT_STRING)
			return false;
	}
	return true;
}

/*
 * Returns false if the strings need larger slots. `count` and `slot_size` must be constants. The
 * payload ends with the word at `last`, unless that is NULL.
 */
static __always_inline bool emit_in_slots(struct draft *draft, const __u64 *values, __u32 count,
					  __u32 slot_size, const struct saved_strings *saved,
					  const __u64 *last)
{
	__u32 size = slot_size ? sizeof(struct values_payload) + (__u64)MAX_STRINGS * slot_size :
				 count * sizeof(__u64);
	struct record *record = record_begin(draft, size + (last ? sizeof(*last) : 0));

	if (!record)
		return true;

	struct values_payload *payload = (void *)(record + 1);

#pragma unroll
	for (int i = 0; i < count; i++)
		payload->values[i] = values[i];
	if (last)
		*(__u64 *)((void *)payload + size) = *last;
	if (slot_size && !fill_strings(payload, draft->event, slot_size, saved)) {
		bpf_ringbuf_discard(record, draft->submit_flags);
		return false;
	}
	record_submit(draft, record);
	return true;
}

/* `count` must be a constant. */
static __always_inline void emit_values(struct draft *draft, const __u64 *values, __u32 count,
					const struct saved_strings *saved, const __u64 *last)
{
	const struct event_state *state = event_state(draft->event);

	if (settings.has_strings && state->string_count) {
		if (!emit_in_slots(draft, values, count, SHORT_STRING, saved, last))
			emit_in_slots(draft, values, count, LONG_STRING, saved, last);
	} else if (count == CALL_ARGS && settings.stack_mode == STACKS_OFF &&
		   state->fixed_size <= FEW_VALUES * sizeof(__u64)) {
		/* Smaller records let a ring ride out a longer burst. */
		emit_in_slots(draft, values, FEW_VALUES, 0, NULL, last);
	} else {
		emit_in_slots(draft, values, count, 0, NULL, last);
	}
}
