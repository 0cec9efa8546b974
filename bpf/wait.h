/* What is known of each thread's wait off the CPU, and the records that tell of it. */
#pragma once

#include "draw.h"
#include "emit.h"
#include "throttle.h"

/* A waker may act while its thread is still leaving the CPU. */
#define EARLY_WAKE_NS 100000

struct thread_state {
	struct off_cpu_payload wait; /* while it runs, `since` is when it began to */
	__u64 runtime, preemptions;  /* the task's own counters at that time */
	__u64 runnable_at;	     /* 0 while it sleeps */
	struct throttle_mark throttle;
	__u64 ip;
	__u64 kind;	 /* waits with the same stack have the same */
	__u64 described; /* `since` of the latest wait whose stack and statement have been sent */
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

/* It counts as running, and so is left alone, until its first wait has been filled in. */
static const struct thread_state new_state = { .is_running = true };

static __always_inline struct thread_state *state_of(struct task_struct *task)
{
	return bpf_map_lookup_elem(&waiting, &(__u64){ task_key(task) });
}

/* A thread that has left the target's cgroup still has its last wait to report. */
static __always_inline struct thread_state *state_if_followed(struct task_struct *task)
{
	if (settings.filter_mode == FILTER_CGROUPS ? !task->pid : !is_target(task))
		return NULL;
	return state_of(task);
}

/* Returns NULL if the table is full, or the thread has a state already. */
static __always_inline struct thread_state *add_state(struct task_struct *task)
{
	if (bpf_map_update_elem(&waiting, &(__u64){ task_key(task) }, &new_state, BPF_NOEXIST))
		return NULL;
	return state_of(task);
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

static __always_inline bool wants_context(void)
{
	return samples_have_stacks() || settings.queries;
}

static __always_inline void note_user_side(struct thread_state *state, struct task_struct *task)
{
	const int words[] = SYSCALL_ARG_WORDS;
	struct off_cpu_payload *wait = &state->wait;

	state->ip = state->kind = wait->lock = 0;
	wait->syscall = NO_SYSCALL;
	if (!has_user_context(task))
		return;

	const __u64 *registers = user_registers(task);

	state->ip = registers[WORD_IP];
	wait->thread_pointer = thread_pointer(task);
	state->kind = state->ip ^ (wait->thread_pointer - registers[WORD_SP]) << 20;
	if (!in_32_bit_syscall(task))
		wait->syscall = (__s32)syscall_number(registers);
	if (wait->syscall == NUMBER_FUTEX || wait->syscall == NUMBER_FUTEX_WAIT) {
		wait->lock = registers[words[0]];
		wait->heap_start = task->mm->start_brk;
	}
}

static __always_inline void begin_wait(struct thread_state *state, struct task_struct *task,
				       __u64 since, enum wait_cause cause)
{
	struct off_cpu_payload *wait = &state->wait;

	wait->since = since;
	wait->cgroup_id = settings.record_cgroup ? task->cgroups->dfl_cgrp->kn->id : 0;
	wait->cpu = last_cpu(task);
	wait->cause = cause;
	if (wait->waker.time + EARLY_WAKE_NS < since)
		wait->waker.time = 0;
	note_user_side(state, task);
	state->runtime = task->se.sum_exec_runtime;
	state->runnable_at = 0;
	if (cause == CAUSE_PREEMPTION || cause == CAUSE_BIRTH) {
		state->runnable_at = since;
		throttle_mark(&state->throttle, task);
	}
	barrier();
	state->is_running = false;
}

static __always_inline enum wait_cause cause_of_wait(struct task_struct *task, bool preempted)
{
	if (preempted)
		return CAUSE_PREEMPTION;
	return BPF_CORE_READ_BITFIELD(task, in_iowait) ? CAUSE_IO : CAUSE_SLEEP;
}

/* For a thread that is off its CPU, although it was not seen to leave. */
static __always_inline void begin_missed_wait(struct thread_state *state, struct task_struct *task)
{
	begin_wait(state, task, state->wait.since + time_run_since(task, state),
		   cause_of_wait(task, task->nivcsw != state->preemptions));
}

/* Splits the wait up to `until`. A quota's accounts lack a hold that still lasts. */
static __always_inline void measure_wait(struct off_cpu_payload *wait,
					 const struct thread_state *state, __u64 until,
					 bool is_held)
{
	__u64 end = until > wait->since ? until : wait->since, woken = state->runnable_at;

	if (woken < wait->since || woken > end)
		woken = end;

	__u64 runnable = end - woken;
	__u64 throttled = is_held ? runnable : throttled_since(&state->throttle);

	if (throttled > runnable)
		throttled = runnable;
	wait->lengths[PART_ASLEEP] = woken - wait->since;
	wait->lengths[PART_THROTTLED] = throttled;
	wait->lengths[PART_RUNNABLE] = runnable - throttled;
}

static __always_inline __u64 wait_length(const struct off_cpu_payload *wait)
{
	return wait->lengths[PART_ASLEEP] + wait->lengths[PART_THROTTLED] +
	       wait->lengths[PART_RUNNABLE];
}

/* Returns a record that lacks only its submission, or NULL. What a sweep sees is always kept. */
static __always_inline struct record *
begin_wait_record(struct draft *draft, const struct off_cpu_payload *wait, bool has_context)
{
	draft->event = settings.off_cpu_event;
	draft->without_stack = draft->without_statement = !has_context;

	struct record *record = record_begin(draft, sizeof(*wait));

	if (record) {
		struct off_cpu_payload *payload = (void *)(record + 1);

		*payload = *wait;
		payload->is_drawn = draft->kernel_stack != KERNEL_STACK_OF_SLEEPER;
	}
	return record;
}

/* Global, so that the verifier follows its branches once. Returns whether to keep the part. */
__noinline int choose_part(struct thread_state *state, __u32 part, __u64 now)
{
	if (!settings.has_off_cpu || !state || part >= WAIT_PARTS)
		return false;

	struct off_cpu_payload *wait = &state->wait;
	__u64 length = wait->lengths[part], scale;

	if (!length || length < settings.min_block_ns)
		scale = 0;
	else if (part == PART_ASLEEP && wait->waker.time)
		scale = wait->scales[part];
	else
		scale = draw_part(length, state->kind + part, now);
	/* One that is long enough comes in pieces, whose periods only the loader knows. */
	if (settings.has_where && scale && wait_length(wait) < control.sweep_min_age &&
	    !passes_where(settings.off_cpu_event,
			  &(struct where_input){ .period = length * scale / WHOLE_SCALE }))
		scale = 0;
	wait->scales[part] = scale;
	return scale != 0;
}

/* With `has_context` the thread is the current one, and has not run since the wait. */
static __always_inline void end_wait(void *context, struct task_struct *task,
				     struct thread_state *state, __u64 until, __u64 now,
				     bool has_context)
{
	int kept = 0;

	measure_wait(&state->wait, state, until < control.until ? until : control.until, false);
#pragma unroll
	for (int part = 0; part < WAIT_PARTS; part++)
		kept |= choose_part(state, part, now);
	if (kept) {
		struct draft draft = { .context = context,
				       .task = task,
				       .time = now,
				       .ip = state->ip,
				       .kind = RECORD_WAIT_END,
				       .kernel_stack = KERNEL_STACK_HERE };
		struct record *record = begin_wait_record(&draft, &state->wait, has_context);

		if (record)
			record_submit(&draft, record);
	}
	state->wait.waker.time = 0;
}
