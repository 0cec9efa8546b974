/* What ended a sleep. */
#pragma once

#include "wait.h"

/* In preempt_count: serving a soft interrupt, a hard one or an NMI, in either of its layouts. */
#define IN_INTERRUPT 0x0fff0100
/* A sleep goes on until its thread is queued, which on an idle CPU takes about this long. */
#define WAKING_NS 50000

static __always_inline bool in_interrupt(struct task_struct *current)
{
#ifdef __TARGET_ARCH_x86
	__u32 count = 0;

	/* Naming the per-CPU variable would have libbpf search for it at the start of every run. */
	bpf_probe_read_kernel(&count, sizeof(count),
			      (void *)pointer_as_number(current->se.cfs_rq->rq) +
				      settings.preempt_count_from_runqueue);
	return count & IN_INTERRUPT;
#else
	return current->thread_info.preempt_count & IN_INTERRUPT;
#endif
}

static __always_inline void describe_waker(void *context, struct task_struct *current,
					   struct task_struct *sleeper, __u64 now)
{
	struct draft draft = { .context = context,
			       .task = current,
			       .time = now,
			       .ip = user_ip(current),
			       .event = settings.off_cpu_event,
			       .kind = RECORD_WAKER,
			       .kernel_stack = KERNEL_STACK_HERE };
	struct waker_payload payload = { .time = now, .sleeper_tid = task_tid(sleeper) };
	struct record *record = record_begin(&draft, sizeof(payload));

	if (record) {
		*(struct waker_payload *)(record + 1) = payload;
		record_submit(&draft, record);
	}
}

/* Unlike sched_wakeup, this always runs in the waker. The sleeper may still be leaving its CPU. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *args)
{
	struct task_struct *current = bpf_get_current_task_btf(), *sleeper = (void *)args[0];
	struct thread_state *state = state_if_followed(sleeper);

	if (!state || (!state->is_running && state->runnable_at))
		return 0;

	struct waker_identity *waker = &state->wait.waker;
	__u64 now = bpf_ktime_get_ns(), since = state->wait.since, length = WAKING_NS;

	if (now >= control.until)
		return 0;
	if (!state->is_running && now > since)
		length += now - since;

	/* The draw is made now, so that no stack is copied for a sleep that is then dropped. */
	__u64 scale = draw_part(length, state->kind + PART_ASLEEP, now);

	state->wait.scales[PART_ASLEEP] = scale;
	waker->time = now;
	waker->is_interrupt = in_interrupt(current);
	if (waker->is_interrupt)
		return 0;
	waker->pid = task_pid(current);
	waker->tid = task_tid(current);
	copy_comm(waker->comm, current);
	if (wants_context() && scale && length >= settings.min_block_ns && is_target(current))
		describe_waker(args, current, sleeper, now);
	return 0;
}
