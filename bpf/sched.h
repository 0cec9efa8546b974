/* The sched_switch event. */
#pragma once

#include "emit.h"

/* sched_switch's prev_state has one bit for each of these, above the bits of TASK_REPORT. */
#define REPORTED_IDLE 0x80
#define REPORTED_PREEMPTED 0x100

/* The value that the classic tracepoint gives for prev_state. */
static __always_inline __s64 reported_state(struct task_struct *task, bool preempted)
{
	__u32 state = task->__state, bits = (state | task->exit_state) & TASK_REPORT;

	if (preempted)
		return REPORTED_PREEMPTED;
	if (state & TASK_NOLOAD && state & TASK_UNINTERRUPTIBLE)
		return REPORTED_IDLE;
	if (state & (TASK_RTLOCK_WAIT | TASK_FROZEN))
		return TASK_UNINTERRUPTIBLE;
	/* Keep the highest bit. */
	bits = all_bits_below(bits);
	return bits ^ bits >> 1;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	struct task_struct *prev = (void *)args[1], *next = (void *)args[2];
	struct draft draft;

	if (!draft_if_target(&draft, args))
		return 0;

	struct where_input input = {};
	struct switch_payload *payload = (void *)input.words;

	copy_comm(payload->prev_comm, prev);
	copy_comm(payload->next_comm, next);
	payload->prev_state = reported_state(prev, args[0]);
	payload->prev_pid = prev->pid;
	payload->prev_prio = prev->prio;
	payload->next_pid = next->pid;
	payload->next_prio = next->prio;
	if (!draft_for_event(&draft, settings.switch_event, &input))
		return 0;
	draft.ip = user_ip(draft.task);
	draft.kernel_stack = KERNEL_STACK_HERE;

	struct record *record = record_begin(&draft, sizeof(*payload));

	if (record) {
		__builtin_memcpy(record + 1, input.words, sizeof(*payload));
		record_submit(&draft, record);
	}
	return 0;
}
