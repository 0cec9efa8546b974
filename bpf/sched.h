/* Context switches: the sched_switch event, and stretches off the CPU. */
#pragma once

#include "emit.h"

/* sched_switch's prev_state has one bit for each of these, above the bits of TASK_REPORT. */
#define REPORTED_IDLE 0x80
#define REPORTED_PREEMPTED 0x100

/* The targets that are off the CPU, by the kernel's own thread id. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct off_cpu_payload);
} waiting SEC(".maps");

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
	bits |= bits >> 1;
	bits |= bits >> 2;
	bits |= bits >> 4;
	return bits ^ bits >> 1;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	struct task_struct *prev = (void *)args[1], *next = (void *)args[2];
	struct draft draft;

	if (!draft_if_target(&draft, args) || !draft_for_event(&draft, settings.switch_event))
		return 0;
	draft.ip = user_ip(draft.task);
	draft.kernel_stack = KERNEL_STACK_HERE;

	struct record *record = record_begin(&draft, sizeof(struct switch_payload));

	if (!record)
		return 0;

	struct switch_payload *payload = (void *)(record + 1);

	copy_comm(payload->prev_comm, prev);
	copy_comm(payload->next_comm, next);
	payload->prev_state = reported_state(prev, args[0]);
	payload->prev_pid = prev->pid;
	payload->prev_prio = prev->prio;
	payload->next_pid = next->pid;
	payload->next_prio = next->prio;
	record_submit(&draft, record);
	return 0;
}

/* Only a stretch's start has a stack: at its end the thread's memory is not yet mapped. */
static __always_inline void emit_stretch(void *context, struct task_struct *task, __u64 time,
					 const struct off_cpu_payload *stretch,
					 enum record_kind kind, enum kernel_stack kernel_stack)
{
	struct draft draft = {
		.context = context,
		.task = task,
		.time = time,
		.ip = user_ip(task),
		.event = settings.off_cpu_event,
		.kind = kind,
		.kernel_stack = kernel_stack,
		.without_stack = kind != RECORD_OFF_CPU_START,
	};
	struct record *record = record_begin(&draft, sizeof(*stretch));

	if (record) {
		*(struct off_cpu_payload *)(record + 1) = *stretch;
		record_submit(&draft, record);
	}
}

static __always_inline void start_stretch(void *context, struct task_struct *task,
					  const struct off_cpu_payload *stretch, __u64 flags,
					  enum kernel_stack kernel_stack)
{
	__u32 id = task->pid;

	if (bpf_map_update_elem(&waiting, &id, stretch, flags)) {
		if (flags == BPF_ANY)
			count_loss(settings.off_cpu_event, stretch->since);
	} else if (settings.stack_mode != STACKS_OFF) {
		emit_stretch(context, task, bpf_ktime_get_ns(), stretch, RECORD_OFF_CPU_START,
			     kernel_stack);
	}
}

SEC("tp_btf/sched_switch")
int on_switch_off_cpu(__u64 *args)
{
	struct task_struct *prev = bpf_get_current_task_btf(), *next = (void *)args[2];
	__u32 next_id = next->pid;
	struct off_cpu_payload *ended = next_id ? bpf_map_lookup_elem(&waiting, &next_id) : NULL;
	bool starts = is_target(prev) && !(prev->__state & TASK_DEAD);

	if (!ended && !starts)
		return 0;

	__u64 now = bpf_ktime_get_ns();

	if (now >= control.until)
		return 0;
	if (ended) {
		if (now - ended->since >= settings.min_block_ns && is_target(next))
			emit_stretch(args, next, now, ended, RECORD_OFF_CPU_END, NO_KERNEL_STACK);
		bpf_map_delete_elem(&waiting, &next_id);
	}
	if (starts) {
		struct off_cpu_payload stretch = { now, bpf_get_smp_processor_id(),
						   args[0] || !prev->__state };

		start_stretch(args, prev, &stretch, BPF_ANY, KERNEL_STACK_HERE);
	}
	return 0;
}

static __always_inline __u32 last_cpu(struct task_struct *task)
{
	return bpf_core_field_exists(task->cpu) ? task->cpu : task->thread_info.cpu;
}

/*
 * Visits every task. It starts a stretch for a target that was already blocked, and reports the
 * stretches that still last. The byte written for each lets the loader drain the rings in between.
 */
SEC("iter.s/task")
int sweep_waiting(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (!task || !is_target(task) || task->exit_state)
		return 0;

	__u32 id = task->pid;
	struct off_cpu_payload *found = bpf_map_lookup_elem(&waiting, &id);
	__u64 now = bpf_ktime_get_ns();
	bool running = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu), is_last = now >= control.until;

	if (is_last)
		now = control.until;
	if (found) {
		struct off_cpu_payload stretch = *found;

		if ((running && !is_last) || stretch.since + control.sweep_min_age >= now)
			return 0;
		emit_stretch(context, task, now, &stretch, RECORD_OFF_CPU_PART, NO_KERNEL_STACK);
	} else {
		struct off_cpu_payload stretch = { control.is_first_sweep ? control.started_at :
									    now,
						   last_cpu(task), !task->__state };

		if (running || is_last)
			return 0;
		start_stretch(context, task, &stretch, BPF_NOEXIST, KERNEL_STACK_OF_SLEEPER);
	}
	bpf_seq_write(context->meta->seq, &id, 1);
	return 0;
}
