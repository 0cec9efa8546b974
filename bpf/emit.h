/*
 * Builds records in place in this CPU's ring. There is no scratch buffer, so programs that nest or
 * are preempted cannot spoil each other's records.
 */
#pragma once

#include "filter.h"
#include "stack.h"
#include "statement.h"
#include "where.h"

/* One ring for each CPU: a shared one drops NMI samples whenever another CPU holds its lock. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_RINGBUF);
			__uint(max_entries, 1 << 16);
		});
} rings SEC(".maps");

/* What a program knows of a record before reserving it. */
struct draft {
	void *context;
	struct task_struct *task;
	__u64 time, ip, period;
	__u64 caller_ip, caller_sp; /* if set, the user stack is taken from there on */
	__u32 event;
	enum record_kind kind;
	enum kernel_stack kernel_stack;
	bool without_stack, without_statement;
	__u32 is_reserved;
	__u64 submit_flags;
};

/* Starts a draft for the current task. Returns false if nothing is to be recorded. */
static __always_inline bool draft_if_target(struct draft *draft, void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!is_target(task))
		return false;
	*draft = (struct draft){ .context = context, .task = task, .period = 1 };
	return control.until;
}

/* Reading the clock costs as much as all else that a rejected occurrence does, so it comes last. */
static __always_inline bool draft_take_time(struct draft *draft)
{
	draft->time = bpf_ktime_get_ns();
	return draft->time < control.until;
}

/*
 * Applies -c, which counts only the target's occurrences, and then --where. Returns false to skip
 * this one. `input` lacks only the period, or is NULL in a program that has no tests.
 */
static __always_inline bool draft_for_event(struct draft *draft, __u32 event,
					    struct where_input *input)
{
	struct event_state *state = event_state(event);

	draft->event = event;
	if (settings.thinning && state->keep_every > 1) {
		draft->period = state->keep_every;
		if ((__sync_fetch_and_add(&state->seen, 1) + 1) % state->keep_every)
			return false;
	}
	if (input)
		input->period = draft->period;
	return (!input || passes_where(event, input)) && draft_take_time(draft);
}

static __always_inline void count_loss(__u32 event, __u64 time)
{
	event_state(event)->lost_at = time;
	__sync_fetch_and_add(&event_state(event)->lost, 1);
}

static __always_inline void copy_comm(char *to, struct task_struct *task)
{
	const __u64 *words = (const __u64 *)task->comm;

	((__u64 *)to)[0] = words[0];
	((__u64 *)to)[1] = words[1];
}

static __always_inline struct record *reserve(struct draft *draft, __u64 size)
{
	__u32 cpu = bpf_get_smp_processor_id();
	void *ring = bpf_map_lookup_elem(&rings, &cpu);
	struct record *record = ring ? bpf_ringbuf_reserve(ring, size, 0) : NULL;

	draft->is_reserved = false;
	if (!record) {
		/* A wait whose start is lost is still reported, with a stack marked broken. */
		if (draft->kind == RECORD_REMAP)
			control.remap_lost_at = draft->time;
		else if (draft->kind != RECORD_WAIT_START && draft->kind != RECORD_CALLER)
			count_loss(draft->event, draft->time);
		return NULL;
	}

	/* Wake the reader only when the ring's position passes a multiple of `wake_bytes`. */
	__u64 into_batch = bpf_ringbuf_query(ring, BPF_RB_PROD_POS) & (settings.wake_bytes - 1);

	draft->submit_flags = BPF_RB_NO_WAKEUP << ((into_batch - size - BPF_RINGBUF_HDR_SZ) >> 63);
	draft->is_reserved = true;
	barrier_var(draft->is_reserved);
	return record;
}

_Static_assert(BPF_RB_NO_WAKEUP << 1 == BPF_RB_FORCE_WAKEUP, "reserve() chooses without a branch");

/* Reserves the record and captures its stack. Both sizes must be constants. */
static __always_inline struct record *reserve_with_stack(struct draft *draft, __u32 payload_size,
							 const struct stack_plan *plan,
							 __u32 room_pages)
{
	__u64 stack_offset = sizeof(struct record) + payload_size;
	void *record = reserve(draft, stack_offset + sizeof(struct stack_capture) +
					      (__u64)room_pages * STACK_PAGE);

	if (record && settings.stack_mode == STACKS_COPY)
		copy_user_stack(record + stack_offset, plan, room_pages,
				draft->kernel_stack == KERNEL_STACK_OF_SLEEPER ? draft->task :
										 NULL);
	return record;
}

/*
 * A reservation's size must be a constant to the verifier, so the room for a stack comes in steps.
 * They are spelled out because a loop over them takes five times as long to verify.
 */
static __always_inline struct record *reserve_for_plan(struct draft *draft, __u32 payload_size,
						       const struct stack_plan *plan)
{
	bool is_sleeper = draft->kernel_stack == KERNEL_STACK_OF_SLEEPER;

	if (settings.stack_mode == STACKS_WALK || (!is_sleeper && plan->pages <= 2))
		return reserve_with_stack(draft, payload_size, plan, 2);
	if (!is_sleeper && plan->pages <= 4)
		return reserve_with_stack(draft, payload_size, plan, 4);
	if (plan->pages <= 8)
		return reserve_with_stack(draft, payload_size, plan, 8);
	if (!is_sleeper && plan->pages <= 16)
		return reserve_with_stack(draft, payload_size, plan, 16);
	if (!is_sleeper && plan->pages <= 32)
		return reserve_with_stack(draft, payload_size, plan, 32);
	if (settings.stack_pages <= USUAL_STACK_PAGES || plan->pages <= USUAL_STACK_PAGES)
		return reserve_with_stack(draft, payload_size, plan, USUAL_STACK_PAGES);
	return reserve_with_stack(draft, payload_size, plan, MAX_STACK_PAGES);
}

static __always_inline bool samples_have_stacks(void)
{
	return settings.stack_mode != STACKS_OFF && !settings.stacks_are_for_sites;
}

static __always_inline __u32 statement_room(const struct draft *draft)
{
	return settings.queries && !draft->without_statement ? sizeof(struct statement) : 0;
}

/* Returns a record that lacks only its payload, or NULL. `payload_size` must be a constant. */
static __always_inline struct record *record_begin(struct draft *draft, __u32 payload_size)
{
	bool has_stack = !draft->without_stack &&
			 (draft->kind == RECORD_ALLOCATION ? settings.stack_mode != STACKS_OFF :
							     samples_have_stacks());
	bool is_sleeper = draft->kernel_stack == KERNEL_STACK_OF_SLEEPER;
	__u32 before_stack = payload_size + statement_room(draft);
	struct task_struct *task = draft->task;
	/* The compiler may load it on any path, and older kernels refuse to read unset stack. */
	struct stack_plan plan = {};
	/* Made first, as the verifier follows what comes after a reservation once for each size. */
	struct record header = {
		.time = draft->time,
		.ip = draft->ip,
		.period = draft->period,
		.cgroup_id = settings.record_cgroup ? task->cgroups->dfl_cgrp->kn->id : 0,
		.pid = task_pid(task),
		.tid = task_tid(task),
		.event = draft->event,
		.kind = draft->kind,
		.payload_size = payload_size,
		.code_pages = has_user_context(task) ? task->mm->exec_vm : 0,
		.cpu = bpf_get_smp_processor_id(),
		.has_statement = statement_room(draft) != 0,
		.has_stack = has_stack,
	};

	if (has_stack)
		plan_stack(&plan, task, is_sleeper);

	struct record *record = has_stack ? reserve_for_plan(draft, before_stack, &plan) :
					    reserve(draft, sizeof(*record) + before_stack);

	/* Not by the pointer: Linux 6.1 would believe that a second test of it could fail. */
	barrier_var(draft->is_reserved);
	if (!draft->is_reserved)
		return NULL;
	*record = header;
	copy_comm(record->comm, task);
	if (statement_room(draft))
		capture_statement((void *)(record + 1) + payload_size, task, is_sleeper);
	if (has_stack)
		capture_context((void *)(record + 1) + before_stack, draft->context, task,
				draft->kernel_stack, &plan);
	if (has_stack && draft->caller_sp) {
		struct stack_capture *stack = (void *)(record + 1) + before_stack;

		stack->registers[WORD_IP] = draft->caller_ip;
		stack->registers[WORD_SP] = draft->caller_sp;
	}
	return record;
}

static __always_inline void record_submit(const struct draft *draft, struct record *record)
{
	bpf_ringbuf_submit(record, draft->submit_flags);
}
