/* System calls, through the two raw tracepoints that serve all of them. */
#pragma once

#include "emit.h"

#define FEW_ARGS 3
#define SHORT_STRING 256
#define LONG_STRING 4096

/* For each system call, its event's index plus one; 0 if it is not traced. */
__u16 enter_events[MAX_SYSCALLS] = {};
__u16 exit_events[MAX_SYSCALLS] = {};

static __always_inline bool draft_syscall(struct draft *draft, void *context, const __u16 *traced,
					  __u64 number, bool is_exit)
{
	if (number >= MAX_SYSCALLS)
		return false;

	__u32 event = traced[number];

	/* 32-bit calls have other numbers. The classic tracepoints skip them too. */
	if (!event || !draft_if_target(draft, context) || in_32_bit_syscall(draft->task))
		return false;

	const __u64 *registers = ((const __u64 **)context)[0];
	const int words[] = SYSCALL_ARG_WORDS;
	struct where_input input = {};

	if (settings.has_where && is_exit) {
		input.words[0] = ((const __u64 *)context)[1];
	} else if (settings.has_where) {
#pragma unroll
		for (int i = 0; i < SYSCALL_ARGS; i++)
			input.words[i] = registers[words[i]];
	}
	draft->ip = registers[WORD_IP];
	return draft_for_event(draft, event - 1, &input);
}

/* Returns false if a string did not fit its slot. */
static __always_inline bool read_strings(struct syscall_payload *payload,
					 const struct event_state *state, __u32 slot_size)
{
	payload->slot_size = slot_size;
	for (__u32 i = 0; i < MAX_SYSCALL_STRINGS && i < state->string_count; i++) {
		/* The mask is for the verifier: the index is below SYSCALL_ARGS. */
		__u64 address = payload->args[state->string_args[i] & 7];
		long length = bpf_probe_read_user_str(&payload->slots[(__u64)i * slot_size],
						      slot_size, (void *)address);

		payload->readable[i] = length > 0;
		if (length == slot_size && slot_size == SHORT_STRING)
			return false;
	}
	return true;
}

/* Returns false if the strings need larger slots. Both sizes must be constants. */
static __always_inline bool emit_enter(struct draft *draft, const __u64 *registers, __u32 arg_count,
				       __u32 slot_size)
{
	const int words[] = SYSCALL_ARG_WORDS;
	__u32 size = slot_size ? sizeof(struct syscall_payload) +
					 (__u64)MAX_SYSCALL_STRINGS * slot_size :
				 arg_count * sizeof(__u64);
	struct record *record = record_begin(draft, size);

	if (!record)
		return true;

	struct syscall_payload *payload = (void *)(record + 1);

#pragma unroll
	for (int i = 0; i < arg_count; i++)
		payload->args[i] = registers[words[i]];
	if (slot_size && !read_strings(payload, event_state(draft->event), slot_size)) {
		bpf_ringbuf_discard(record, draft->submit_flags);
		return false;
	}
	record_submit(draft, record);
	return true;
}

SEC("tp_btf/sys_enter")
int on_sys_enter(__u64 *args)
{
	const __u64 *registers = (void *)args[0];
	struct draft draft;

	if (!draft_syscall(&draft, args, enter_events, args[1], false))
		return 0;

	const struct event_state *state = event_state(draft.event);

	if (settings.syscall_strings && state->string_count) {
		if (!emit_enter(&draft, registers, SYSCALL_ARGS, SHORT_STRING))
			emit_enter(&draft, registers, SYSCALL_ARGS, LONG_STRING);
	} else if (settings.stack_mode == STACKS_OFF &&
		   state->fixed_size <= FEW_ARGS * sizeof(__u64)) {
		/* Smaller records let a ring ride out a longer burst. */
		emit_enter(&draft, registers, FEW_ARGS, 0);
	} else {
		emit_enter(&draft, registers, SYSCALL_ARGS, 0);
	}
	return 0;
}

SEC("tp_btf/sys_exit")
int on_sys_exit(__u64 *args)
{
	struct draft draft;

	if (!draft_syscall(&draft, args, exit_events, syscall_number((void *)args[0]), true))
		return 0;

	struct record *record = record_begin(&draft, sizeof(__u64));

	if (record) {
		*(__u64 *)(record + 1) = args[1];
		record_submit(&draft, record);
	}
	return 0;
}
