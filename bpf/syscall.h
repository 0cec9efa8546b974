/* System calls, through the two raw tracepoints that serve all of them. */
#pragma once

#include "values.h"

/* For each system call, its event's index plus one; 0 if it is not traced. */
__u16 enter_events[MAX_SYSCALLS] = {};
__u16 exit_events[MAX_SYSCALLS] = {};

static __always_inline bool draft_syscall(struct draft *draft, void *context, const __u16 *traced,
					  __u64 number, struct where_input *input, bool is_exit)
{
	if (number >= MAX_SYSCALLS)
		return false;

	__u32 event = traced[number];

	/* 32-bit calls have other numbers. The classic tracepoints skip them too. */
	if (!event || !draft_if_target(draft, context) || in_32_bit_syscall(draft->task))
		return false;

	const __u64 *registers = ((const __u64 **)context)[0];

	if (is_exit)
		input->words[0] = ((const __u64 *)context)[1];
	else
		take_syscall_arguments(input->words, registers);
	draft->ip = registers[WORD_IP];
	return draft_for_event(draft, event - 1, input);
}

SEC("tp_btf/sys_enter")
int on_sys_enter(__u64 *args)
{
	struct where_input input = {};
	struct draft draft;

	if (draft_syscall(&draft, args, enter_events, args[1], &input, false))
		emit_values(&draft, input.words, CALL_ARGS, NULL, NULL);
	return 0;
}

SEC("tp_btf/sys_exit")
int on_sys_exit(__u64 *args)
{
	struct where_input input = {};
	struct draft draft;

	if (!draft_syscall(&draft, args, exit_events, syscall_number((void *)args[0]), &input,
			   true))
		return 0;

	struct record *record = record_begin(&draft, sizeof(__u64));

	if (record) {
		*(__u64 *)(record + 1) = args[1];
		record_submit(&draft, record);
	}
	return 0;
}
