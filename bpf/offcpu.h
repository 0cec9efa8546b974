/*
 * Follows threads off the CPU and back. On some kernels a few context switches never reach the
 * tracepoint. The task's own CPU time then tells when the missed one was.
 *
 * A thread's stack is the same at both ends of a wait, but only the end knows whether it is
 * wanted. There it can be taken only by a hook that runs in the thread itself, after the switch.
 * Where there is none, it is taken at every start.
 */
#pragma once

#include "wait.h"

static __always_inline void arrive(void *context, struct task_struct *task, bool is_current)
{
	struct thread_state *state = state_if_followed(task);

	if (!state)
		return;

	__u64 now = bpf_ktime_get_ns(), until = now;
	bool has_departed = settings.filter_mode == FILTER_CGROUPS && !is_target(task);

	if (state->is_running && (has_departed || now >= control.until || !state->wait.since)) {
		if (has_departed)
			forget_state(task);
		return;
	}
	if (state->is_running)
		begin_missed_wait(state, task);
	else if (has_departed)
		until = time_of_move(task, state->wait.since, now);
	else if (!is_current)
		until -= time_run_since(task, state); /* it may have come and gone unseen */
	end_wait(context, task, state, until, now, is_current);
	state->is_running = true;
	state->wait.since = now;
	state->runtime = task->se.sum_exec_runtime;
	state->preemptions = task->nivcsw;
	if (has_departed)
		forget_state(task);
}

static __always_inline void describe_start(void *context, struct task_struct *task,
					   struct thread_state *state)
{
	struct draft draft = { .context = context,
			       .task = task,
			       .time = state->wait.since,
			       .ip = state->ip,
			       .kind = RECORD_WAIT_START,
			       .kernel_stack = KERNEL_STACK_HERE };
	struct record *record = begin_wait_record(&draft, &state->wait, true);

	if (record) {
		record_submit(&draft, record);
		state->described = draft.time;
	}
}

static __always_inline void leave(__u64 *args, bool describes_start)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool is_dead = task->__state & TASK_DEAD;

	if (!is_target(task)) {
		/* In a PID namespace, a thread that has exited no longer passes for a target. */
		if (is_dead)
			forget_state(task);
		return;
	}

	struct thread_state *state = state_of(task);
	__u64 now = bpf_ktime_get_ns();

	if (state && !state->is_running) {
		end_wait(NULL, task, state, now - time_run_since(task, state), now, false);
		state->is_running = true;
	}
	if (is_dead)
		forget_state(task);
	if (is_dead || now >= control.until)
		return;
	if (!state)
		state = add_state(task);
	if (!state) {
		count_loss(settings.off_cpu_event, now);
		return;
	}
	begin_wait(state, task, now, cause_of_wait(task, args[0] || !task->__state));
	if (describes_start)
		describe_start(args, task, state);
}

SEC("tp_btf/sched_switch")
int on_switch_off_cpu(__u64 *args)
{
	arrive(NULL, (void *)args[2], false);
	leave(args, wants_context());
	return 0;
}

/* In its place, this and one of the next two. */
SEC("tp_btf/sched_switch")
int on_leave(__u64 *args)
{
	leave(args, false);
	return 0;
}

/* From Linux 6.16. Its argument says whether there was a switch. */
SEC("tp_btf/sched_exit_tp")
int on_resume(__u64 *args)
{
	if ((__u8)args[0])
		arrive(args, bpf_get_current_task_btf(), true);
	return 0;
}

/* At finish_task_switch(). */
SEC("kprobe")
int on_resume_probe(void *registers)
{
	arrive(registers, bpf_get_current_task_btf(), true);
	return 1;
}

/* This comes once the thread is on a CPU's queue, and never before it has been seen to leave. */
SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct thread_state *state = state_if_followed(task);

	if (state && !state->is_running && !state->runnable_at) {
		state->runnable_at = bpf_ktime_get_ns();
		throttle_mark(&state->throttle, task);
	}
	return 0;
}

/* A new thread waits for its first turn. It has no stack yet that could be taken here. */
static __always_inline void begin_first_wait(struct task_struct *child)
{
	/* A task whose last switch was missed has left its key behind, which this one may have. */
	forget_state(child);
	if ((wants_context() && !settings.sees_resumes) || !is_target(child))
		return;

	__u64 now = bpf_ktime_get_ns();
	struct thread_state *state = now < control.until ? add_state(child) : NULL;

	if (state)
		begin_wait(state, child, now, CAUSE_BIRTH);
}
