/* The sweep over all tasks, for the threads that make no context switch. */
#pragma once

#include "wait.h"

/* When a blocked thread that has no state yet became a target. */
static __always_inline __u64 time_of_joining(struct task_struct *task, __u64 now)
{
	if (!control.swept_at)
		return control.started_at;

	__u64 moved_at = time_of_move(task, control.swept_at, now);

	return moved_at > task->start_time ? moved_at : now;
}

/* Returns the state of a thread that was blocked unseen, or NULL if this one was not. */
static __always_inline struct thread_state *find_unseen_wait(struct task_struct *task,
							     struct thread_state *state, __u64 now)
{
	if (is_on_cpu(task) || now >= control.until)
		return NULL;
	if (state) {
		if (!state->wait.since || !time_run_since(task, state))
			return NULL;
		begin_missed_wait(state, task);
		return state;
	}
	state = add_state(task);
	if (state)
		begin_wait(state, task, time_of_joining(task, now),
			   cause_of_wait(task, !task->__state));
	return state;
}

/* The thread may wake at any moment, so this works on a copy of its wait. */
static __always_inline bool report_wait(void *context, struct task_struct *task,
					struct thread_state *state, __u64 now, bool has_departed)
{
	struct off_cpu_payload wait = state->wait;
	__u64 runtime = task->se.sum_exec_runtime;
	/* The switch into a running task may have been missed. */
	__u64 until = has_departed ? time_of_move(task, wait.since, now) :
				     now - time_run_since(task, state);
	struct draft draft = { .context = context,
			       .task = task,
			       .time = now,
			       .ip = state->ip,
			       .kind = has_departed ? RECORD_WAIT_END : RECORD_WAIT_PART,
			       .kernel_stack = KERNEL_STACK_OF_SLEEPER };
	bool has_context = wants_context() && state->described != wait.since && !is_on_cpu(task);

	measure_wait(&wait, state, until < control.until ? until : control.until,
		     is_throttled(task));
	if (!has_departed && (wait_length(&wait) <= control.sweep_min_age ||
			      (is_on_cpu(task) && now < control.until))) {
		if (!has_context || settings.sees_resumes)
			return false;
		draft.kind = RECORD_WAIT_START;
	}

	struct record *record = begin_wait_record(&draft, &wait, has_context);

	if (!record)
		return true;
	/* If it ran during the copy, the stack is not the wait's. Its end tells the rest. */
	if (has_context && (is_on_cpu(task) || task->se.sum_exec_runtime != runtime)) {
		bpf_ringbuf_discard(record, draft.submit_flags);
		return false;
	}
	record_submit(&draft, record);
	if (has_context)
		state->described = wait.since;
	return true;
}

/*
 * Starts a wait for a target that was already blocked, and reports the waits that still last. The
 * byte written for each lets the loader drain the rings in between.
 */
SEC("iter.s/task")
int sweep_waiting(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (!task || task->exit_state)
		return 0;

	bool is_member = is_target(task);
	struct thread_state *state =
		is_member || settings.filter_mode == FILTER_CGROUPS ? state_of(task) : NULL;
	__u64 now = bpf_ktime_get_ns();

	if (is_member && (!state || state->is_running))
		state = find_unseen_wait(task, state, now);
	if (!state)
		return 0;
	if (!state->is_running && report_wait(context, task, state, now, !is_member))
		bpf_seq_write(context->meta->seq, &is_member, 1);
	if (!is_member)
		forget_state(task);
	return 0;
}
