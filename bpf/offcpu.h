/*
 * Waits off the CPU. On some kernels a few context switches never reach the tracepoint. The
 * task's own CPU time then tells when the missed one was.
 */
#pragma once

#include "emit.h"

struct thread_state {
	struct off_cpu_payload wait; /* while it runs, `since` is when it began to */
	__u64 runtime, preemptions;  /* the task's own counters at that time */
	__u64 is_running;
};

/* For each target thread that has been seen. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct thread_state);
} waiting SEC(".maps");

/* When each process last moved between cgroups, by the kernel's own id. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} moves SEC(".maps");

static __always_inline struct thread_state *state_of(struct task_struct *task)
{
	return bpf_map_lookup_elem(&waiting, &(__u64){ task_key(task) });
}

static __always_inline void forget_state(struct task_struct *task)
{
	bpf_map_delete_elem(&waiting, &(__u64){ task_key(task) });
}

/* Returns `fallback` unless the task's process has moved since `earliest`. */
static __always_inline __u64 time_of_move(struct task_struct *task, __u64 earliest, __u64 fallback)
{
	if (settings.filter_mode != FILTER_CGROUPS)
		return fallback;

	__u64 *time = bpf_map_lookup_elem(&moves, &(__u32){ task->tgid });

	return time && *time >= earliest && *time < fallback ? *time : fallback;
}

static __always_inline __u64 time_run_since(struct task_struct *task,
					    const struct thread_state *state)
{
	return task->se.sum_exec_runtime - state->runtime;
}

static __always_inline __u32 last_cpu(struct task_struct *task)
{
	return bpf_core_field_exists(task->cpu) ? task->cpu : task->thread_info.cpu;
}

static __always_inline struct off_cpu_payload new_wait(struct task_struct *task, __u64 since,
						       bool preempted)
{
	return (struct off_cpu_payload){
		.since = since,
		.cgroup_id = settings.record_cgroup ? task->cgroups->dfl_cgrp->kn->id : 0,
		.cpu = last_cpu(task),
		.preempted = preempted,
	};
}

/* The wait of a thread that is off its CPU, although it was not seen to leave. */
static __always_inline struct off_cpu_payload missed_wait(struct task_struct *task,
							  const struct thread_state *state)
{
	return new_wait(task, state->wait.since + time_run_since(task, state),
			task->nivcsw != state->preemptions);
}

/* Only a wait's start has a stack: at its end the thread's memory is not yet mapped. */
static __always_inline void emit_wait(void *context, struct task_struct *task, __u64 time,
				      const struct off_cpu_payload *wait, enum record_kind kind,
				      enum kernel_stack kernel_stack)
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
		.without_statement = kind != RECORD_OFF_CPU_START,
	};
	struct record *record = record_begin(&draft, sizeof(*wait));

	if (record) {
		*(struct off_cpu_payload *)(record + 1) = *wait;
		record_submit(&draft, record);
	}
}

static __always_inline void end_wait(struct task_struct *task, struct off_cpu_payload wait,
				     __u64 until, __u64 now)
{
	__u64 length = until - wait.since;

	wait.until = until;
	if ((__s64)length < (__s64)settings.min_block_ns)
		return;
	/* One that is long enough comes in parts, whose periods only the loader knows. */
	if (length >= control.sweep_min_age ||
	    passes_where(settings.off_cpu_event, &(struct where_input){ .period = length }))
		emit_wait(NULL, task, now, &wait, RECORD_OFF_CPU_END, NO_KERNEL_STACK);
}

/* `state` is the thread's, or NULL if it has none yet. */
static __always_inline void start_wait(void *context, struct task_struct *task,
				       struct thread_state *state, struct off_cpu_payload wait,
				       enum kernel_stack kernel_stack)
{
	struct thread_state started = { .wait = wait, .runtime = task->se.sum_exec_runtime };

	if (state) {
		*state = started;
	} else if (bpf_map_update_elem(&waiting, &(__u64){ task_key(task) }, &started,
				       kernel_stack == KERNEL_STACK_HERE ? BPF_ANY : BPF_NOEXIST)) {
		if (kernel_stack == KERNEL_STACK_HERE)
			count_loss(settings.off_cpu_event, wait.since);
		return;
	}
	if (settings.stack_mode != STACKS_OFF || settings.queries)
		emit_wait(context, task, bpf_ktime_get_ns(), &wait, RECORD_OFF_CPU_START,
			  kernel_stack);
}

/* For a thread that has a state and is no longer in the cgroup. */
static __always_inline void end_with_departure(struct task_struct *task, struct thread_state *state,
					       __u64 now)
{
	if (!state->is_running && settings.filter_mode == FILTER_CGROUPS)
		end_wait(task, state->wait, time_of_move(task, state->wait.since, now), now);
	forget_state(task);
}

static __always_inline void arrive(struct task_struct *task, struct thread_state *state, __u64 now)
{
	if (!is_target(task)) {
		end_with_departure(task, state, now);
		return;
	}

	struct off_cpu_payload wait = state->wait;
	/* It may have come and gone unseen. */
	__u64 until = now - time_run_since(task, state);

	/* Or one load would serve the map and the task, which the verifier refuses. */
	barrier_var(wait.cpu);
	barrier_var(wait.cgroup_id);
	if (state->is_running) {
		wait = missed_wait(task, state);
		until = now;
	}
	end_wait(task, wait, until, now);
	state->wait.since = now;
	state->runtime = task->se.sum_exec_runtime;
	state->preemptions = task->nivcsw;
	state->is_running = true;
}

static __always_inline void leave(__u64 *args, struct task_struct *task, __u64 now)
{
	struct thread_state *state = state_of(task);

	if (state && !state->is_running)
		end_wait(task, state->wait, now - time_run_since(task, state), now);
	if (task->__state & TASK_DEAD)
		forget_state(task);
	else
		start_wait(args, task, state, new_wait(task, now, args[0] || !task->__state),
			   KERNEL_STACK_HERE);
}

SEC("tp_btf/sched_switch")
int on_switch_off_cpu(__u64 *args)
{
	struct task_struct *prev = bpf_get_current_task_btf(), *next = (void *)args[2];
	struct thread_state *arriving = next->pid ? state_of(next) : NULL;
	bool is_leaving = is_target(prev);

	/* In a PID namespace, a thread that has exited no longer passes for a target. */
	if (!is_leaving && prev->__state & TASK_DEAD)
		forget_state(prev);
	if (!arriving && !is_leaving)
		return 0;

	__u64 now = bpf_ktime_get_ns();

	if (now >= control.until)
		return 0;
	if (arriving)
		arrive(next, arriving, now);
	if (is_leaving)
		leave(args, prev, now);
	return 0;
}

/* Returns whether it made a record. */
static __always_inline bool report_part(struct task_struct *task, const struct thread_state *state,
					bool is_running, __u64 now)
{
	struct off_cpu_payload wait = state->wait;
	bool is_last = now >= control.until;

	/* Switches after the run's end are ignored, and the one into a running task may be missed.
	 */
	wait.until = now - time_run_since(task, state);
	if (is_last && wait.until > control.until)
		wait.until = control.until;
	if ((is_running && !is_last) || wait.since + control.sweep_min_age >= wait.until)
		return false;
	emit_wait(NULL, task, is_last ? control.until : now, &wait, RECORD_OFF_CPU_PART,
		  NO_KERNEL_STACK);
	return true;
}

/* When a blocked thread that has no state yet became a target. */
static __always_inline __u64 time_of_joining(struct task_struct *task, __u64 now)
{
	if (!control.swept_at)
		return control.started_at;

	__u64 moved_at = time_of_move(task, control.swept_at, now);

	return moved_at > task->start_time ? moved_at : now;
}

/*
 * Visits every task. It starts a wait for a target that was already blocked, and reports the
 * waits that still last. The byte written for each lets the loader drain the rings in between.
 */
SEC("iter.s/task")
int sweep_waiting(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (!task || task->exit_state)
		return 0;

	bool is_member = is_target(task), is_running = is_on_cpu(task);
	struct thread_state *state =
		is_member || settings.filter_mode == FILTER_CGROUPS ? state_of(task) : NULL;
	__u64 now = bpf_ktime_get_ns();

	if (!is_member) {
		if (!state)
			return 0;
		end_with_departure(task, state, now < control.until ? now : control.until);
	} else if (state && !state->is_running) {
		if (!report_part(task, state, is_running, now))
			return 0;
	} else {
		if (is_running || now >= control.until || (state && !time_run_since(task, state)))
			return 0;
		start_wait(context, task, state,
			   state ? missed_wait(task, state) :
				   new_wait(task, time_of_joining(task, now), !task->__state),
			   KERNEL_STACK_OF_SLEEPER);
	}
	bpf_seq_write(context->meta->seq, &is_member, 1);
	return 0;
}
