/*
 * Counting. Faults, switches and migrations come from each task's own counters, so they are right
 * even where a context switch never reaches the tracepoint, as happens on some kernels. Other
 * events come from the CPU's perf counters, which are credited for the slices that were seen whole.
 */
#pragma once

#include "emit.h"

/* Counter N of CPU C is at C * counter_count + N. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} counters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_counts);
} cpu_counts SEC(".maps");

/* A task's own counters, or what is to be credited to it. */
struct task_counts {
	__u64 slots[FIRST_EVENT_SLOT];
	__u32 pid, tid; /* kept, as a thread that has exited has no ids in a PID namespace */
};

/* For each target thread, its counters as far as they have been credited. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct task_counts);
} credited SEC(".maps");

static __always_inline struct cpu_counts *this_cpu_counts(void)
{
	return bpf_map_lookup_elem(&cpu_counts, &(__u32){ bpf_get_smp_processor_id() });
}

static __always_inline struct task_counts *credited_to(struct task_struct *task)
{
	return bpf_map_lookup_elem(&credited, &(__u64){ task_key(task) });
}

static __always_inline void read_own_counts(struct task_counts *own, struct task_struct *task)
{
	own->slots[SLOT_TIME] = task->se.sum_exec_runtime;
	/* Like getrusage, leave out the switch that ends a task. */
	own->slots[SLOT_SWITCHES] = task->exit_state ? 0 : task->nvcsw + task->nivcsw;
	own->slots[SLOT_MIGRATIONS] = task->se.nr_migrations;
	own->slots[SLOT_MINOR_FAULTS] = task->min_flt;
	own->slots[SLOT_MAJOR_FAULTS] = task->maj_flt;
	own->slots[SLOT_FAULTS] = task->min_flt + task->maj_flt;
}

/* Whatever the task does from here on will be credited. */
static __always_inline void begin_crediting(struct task_struct *task)
{
	struct task_counts own = { .pid = task_pid(task), .tid = task_tid(task) };

	read_own_counts(&own, task);
	bpf_map_update_elem(&credited, &(__u64){ task_key(task) }, &own, BPF_NOEXIST);
}

static __always_inline void end_crediting(struct task_struct *task)
{
	bpf_map_delete_elem(&credited, &(__u64){ task_key(task) });
}

/*
 * Leaves in `*value` what it has grown by since `*last`. Two CPUs may do this for one task at once.
 * Global, so that the verifier follows its branches once.
 */
__noinline int take_growth(__u64 *last, __u64 *value)
{
	if (!last || !value || !settings.counting)
		return 0;

	__u64 before = *last, now = *value;

	*value = 0;
	if (now > before && __sync_val_compare_and_swap(last, before, now) == before)
		*value = now - before;
	return 0;
}

/* Fills `credit` with what the task has done since it was last credited. */
static __always_inline void take_own_counts(struct task_counts *credit, struct task_counts *last,
					    struct task_struct *task, bool leave_time)
{
	read_own_counts(credit, task);
	credit->pid = last->pid;
	credit->tid = last->tid;
	if (leave_time)
		credit->slots[SLOT_TIME] = 0;
	take_growth(&last->slots[SLOT_TIME], &credit->slots[SLOT_TIME]);
#pragma unroll
	for (int slot = SLOT_SWITCHES; slot < FIRST_EVENT_SLOT; slot++)
		take_growth(&last->slots[slot], &credit->slots[slot]);
	credit->slots[SLOT_OWN_TIME] = credit->slots[SLOT_TIME];
}

/*
 * Reads the count alone, because some kernels refuse bpf_perf_event_read_value(). A group's time
 * on the PMU comes from a clock that the loader adds to the group.
 */
static __always_inline __u64 read_counter(__u32 index, __u64 last)
{
	__u32 key = bpf_get_smp_processor_id() * settings.counter_count + index;
	__s64 value = (__s64)bpf_perf_event_read(&counters, key), failed = value >> 63;

	/* A counter that this CPU lacks stands still. No branch, to spare the verifier. */
	barrier_var(failed);
	return (value & ~failed) | (last & failed);
}

/* `mask` is all ones if the differences belong to a target, else 0. */
static __always_inline void advance_cpu_counters(struct cpu_counts *counts, __u64 mask,
						 __u64 *differences)
{
#pragma nounroll
	for (__u32 i = 0; i < settings.counter_count && i < MAX_COUNTERS; i++) {
		__u64 value = read_counter(i, counts->last[i]);
		__s64 change = (__s64)(value - counts->last[i]), fell = change >> 63;

		/* A counter starts again from 0 when its CPU has been offline. */
		barrier_var(fell);

		__u64 difference = change & ~fell & mask;

		counts->last[i] = value;
		counts->total[FIRST_EVENT_SLOT + i] += difference;
		if (differences)
			differences[i] = difference;
	}
}

/* With `is_current`, this also advances the CPU's counters. Only that is done unless `is_due`. */
static __always_inline void add_credit(struct cpu_counts *counts, struct task_struct *task,
				       const struct task_counts *credit, bool is_due,
				       bool is_current, __u64 now)
{
	struct draft draft = {
		.task = task, .time = now, .kind = RECORD_COUNTS, .without_stack = true
	};
	__u64 mask = is_due && credit->slots[SLOT_SEEN_TIME] ? ~0ULL : 0;
	struct record *record = NULL;

	if (is_due) {
#pragma unroll
		for (int slot = 0; slot < FIRST_EVENT_SLOT; slot++) {
			/* Only away from a switch can another program come in between. */
			if (is_current)
				counts->total[slot] += credit->slots[slot];
			else
				__sync_fetch_and_add(&counts->total[slot], credit->slots[slot]);
		}
	}
	if (settings.count_by_thread && is_due)
		record = record_begin(&draft,
				      (FIRST_EVENT_SLOT + settings.counter_count) * sizeof(__u64));
	if (!record) {
		if (is_current)
			advance_cpu_counters(counts, mask, NULL);
		return;
	}

	__u64 *slots = (void *)(record + 1);

	if (credit->tid) {
		record->pid = credit->pid;
		record->tid = credit->tid;
	}
	__builtin_memcpy(slots, credit->slots, sizeof(credit->slots));
	if (is_current)
		advance_cpu_counters(counts, mask, slots + FIRST_EVENT_SLOT);
	else
		record->payload_size = sizeof(credit->slots);
	record_submit(&draft, record);
}

/* Credits what a task has done elsewhere, and brings its membership up to date. */
static __always_inline void settle_other(struct cpu_counts *counts, struct task_struct *task,
					 bool is_member, bool is_running, __u64 now)
{
	struct task_counts *last = credited_to(task), credit = {};

	if (!last) {
		if (is_member)
			begin_crediting(task);
		return;
	}
	if (is_running ? !is_member : task->se.sum_exec_runtime != last->slots[SLOT_TIME]) {
		/* The time of a running task is for its own CPU to credit. */
		take_own_counts(&credit, last, task, is_running);
		add_credit(counts, task, &credit, counts->phase != COUNTING_NOT_BEGUN, false, now);
	}
	if (!is_member)
		end_crediting(task);
}

/* Credits the slice that the current task has run, which ends here. */
static __always_inline void end_slice(struct cpu_counts *counts, struct task_struct *task,
				      bool is_member, __u64 now)
{
	bool was_seen = counts->running == task_key(task);
	struct task_counts *last = was_seen || is_member ? credited_to(task) : NULL, credit = {};

	counts->missed_ends += counts->running && !was_seen;
	if (last)
		take_own_counts(&credit, last, task, false);
	else /* Nothing is known of this slice but its length. */
		credit.slots[SLOT_TIME] =
			task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;
	if (was_seen) {
		/* The scheduler's own figure for a running task is up to a tick behind. */
		credit.slots[SLOT_SEEN_TIME] = now - counts->since;
		credit.slots[SLOT_TIME] = credit.slots[SLOT_SEEN_TIME] + counts->unseen_time;
		/* A task that has left the cgroup had its counters credited then. */
		credit.slots[SLOT_OWN_TIME] = last || !is_member ? credit.slots[SLOT_TIME] : 0;
	}
	add_credit(counts, task, &credit, counts->phase == COUNTING && (was_seen || is_member),
		   true, now);
}

static __always_inline void begin_slice(struct cpu_counts *counts, struct task_struct *task,
					bool is_switch, __u64 now)
{
	const struct task_counts *last = credited_to(task);

	counts->running = task_key(task);
	counts->since = now;
	/* It is more than 0 only if the end of the task's previous slice was missed. */
	counts->unseen_time =
		last && is_switch ? task->se.sum_exec_runtime - last->slots[SLOT_TIME] : 0;
	if (!last)
		begin_crediting(task);
}

static __always_inline bool is_over(__u64 now)
{
	return control.until && now >= control.until;
}

/* Ends `prev`'s slice and begins `next`'s. They are the same task for a flush. */
static __always_inline void credit_counts(struct cpu_counts *counts, struct task_struct *prev,
					  bool prev_is_member, struct task_struct *next,
					  bool next_is_member, bool is_switch)
{
	/* A switch between two other processes reads no counter. */
	if (!counts->running && !prev_is_member && !next_is_member)
		return;

	__u64 now = bpf_ktime_get_ns();

	end_slice(counts, prev, prev_is_member, now);
	if (is_over(now))
		counts->phase = COUNTING_ENDED;
	if (!prev_is_member ? counts->running : is_over(now) || prev->__state & TASK_DEAD)
		end_crediting(prev);
	counts->running = 0;
	if (next_is_member && !is_over(now))
		begin_slice(counts, next, is_switch, now);
}

/* For a task that may just have become a target, or ceased to be one. */
static __always_inline void recount_task(struct task_struct *task)
{
	struct task_struct *current = bpf_get_current_task_btf();
	struct cpu_counts *counts = this_cpu_counts();

	if (!counts || task->exit_state)
		return;

	bool is_member = is_target(task), is_current = task_key(task) == task_key(current);

	if (!is_current || (!is_member && counts->running != task_key(task))) {
		settle_other(counts, task, is_member, !is_current && is_on_cpu(task),
			     bpf_ktime_get_ns());
		return;
	}
	credit_counts(counts, current, is_member && credited_to(current), current, is_member,
		      false);
}

SEC("tp_btf/sched_switch")
int on_switch_count(__u64 *args)
{
	struct cpu_counts *counts = this_cpu_counts();

	if (counts)
		credit_counts(counts, (void *)args[1], is_target((void *)args[1]), (void *)args[2],
			      is_target((void *)args[2]), true);
	return 0;
}

static __always_inline int flush_this_cpu(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_counts *counts = this_cpu_counts();

	if (!counts)
		return 0;

	bool is_member = is_target(task);

	credit_counts(counts, task, is_member, task, is_member, false);
	if (is_over(bpf_ktime_get_ns()))
		counts->phase = COUNTING_ENDED;
	else if (control.until)
		counts->phase = COUNTING;
	return 0;
}

/* The loader runs this on each CPU before it reads, for the threads that never leave theirs. */
SEC("raw_tp")
int flush_counts(void)
{
	return flush_this_cpu();
}

/* A clock on each CPU fires at the run's end, so that a loader that is held up changes nothing. */
SEC("perf_event")
int on_deadline(void)
{
	return flush_this_cpu();
}

/* Visits every task: before the start, after a move between cgroups, and after a missed switch. */
SEC("iter/task")
int sweep_counts(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct cpu_counts *counts = this_cpu_counts();

	if (!task || !counts || task->exit_state)
		return 0;

	bool is_member = is_target(task);

	if (is_member || settings.filter_mode == FILTER_CGROUPS)
		settle_other(counts, task, is_member, is_on_cpu(task), bpf_ktime_get_ns());
	return 0;
}
