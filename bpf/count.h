/* Counting: at each context switch, credits a CPU's counters to the target that was running. */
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

/*
 * Reads the count alone, because some kernels refuse bpf_perf_event_read_value(). A group's time
 * on the PMU comes from a clock that the loader adds to the group.
 */
static __always_inline __u64 read_counter(__u32 cpu, __u32 index, __u64 last)
{
	__s64 value = (__s64)bpf_perf_event_read(&counters, cpu * settings.counter_count + index);
	__s64 failed = value >> 63;

	/* A counter that this CPU lacks stands still. No branch, to spare the verifier. */
	barrier_var(failed);
	return (value & ~failed) | (last & failed);
}

/* Advances each slot. `credit` is all ones if the differences belong to a target, else 0. */
static __always_inline void advance_counts(struct cpu_counts *counts, __u32 cpu, __u64 now,
					   __u64 switches, __u64 credit, __u64 *differences)
{
	for (__u32 slot = 0; slot < FIRST_EVENT_SLOT + settings.counter_count &&
			     slot < FIRST_EVENT_SLOT + MAX_COUNTERS;
	     slot++) {
		__u64 value = slot == SLOT_TIME	    ? now :
			      slot == SLOT_SWITCHES ? counts->last[slot] + switches :
						      read_counter(cpu, slot - FIRST_EVENT_SLOT,
								   counts->last[slot]);
		__s64 change = (__s64)(value - counts->last[slot]), fell = change >> 63;

		/* A counter starts again from 0 when its CPU has been offline. */
		barrier_var(fell);

		__u64 difference = change & ~fell & credit;

		counts->last[slot] = value;
		counts->total[slot] += difference;
		if (differences)
			differences[slot] = difference;
	}
}

static __always_inline void credit_counts(struct task_struct *prev, struct task_struct *next)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct cpu_counts *counts = bpf_map_lookup_elem(&cpu_counts, &cpu);
	bool next_counts = is_target(next);

	/* A switch between two other processes reads no counter. */
	if (!counts || (!counts->pid && !next_counts))
		return;

	struct draft draft = { .task = prev,
			       .time = bpf_ktime_get_ns(),
			       .kind = RECORD_COUNTS,
			       .without_stack = true };
	struct record *record = NULL;
	/* perf's event would fall to the next task. Like getrusage, skip a task's last switch. */
	__u64 switches = prev->pid != next->pid && !prev->exit_state;

	if (settings.count_by_thread && counts->pid)
		record = record_begin(&draft,
				      (FIRST_EVENT_SLOT + settings.counter_count) * sizeof(__u64));
	if (record) {
		/* A thread that has exited no longer has ids in a PID namespace. */
		record->pid = counts->pid;
		record->tid = counts->tid;
		advance_counts(counts, cpu, draft.time, switches, ~0ULL, (void *)(record + 1));
		record_submit(&draft, record);
	} else {
		advance_counts(counts, cpu, draft.time, switches, counts->pid ? ~0ULL : 0, NULL);
	}
	counts->tid = task_tid(next);
	counts->pid = next_counts && draft.time < control.until ? task_pid(next) : 0;
}

SEC("tp_btf/sched_switch")
int on_switch_count(__u64 *args)
{
	credit_counts((void *)args[1], (void *)args[2]);
	return 0;
}

/* The loader runs this on each CPU before it reads, for the threads that never leave theirs. */
SEC("raw_tp")
int flush_counts(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	credit_counts(task, task);
	return 0;
}
