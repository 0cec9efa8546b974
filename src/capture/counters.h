/* Reads what BPF has credited to the target, and turns its slots into events. */
#pragma once

#include "capture/sources.h"
#include "model/count.h"

struct counters {
	struct sources *sources;
	u32 slots_per_cpu;
	volatile struct cpu_counts *by_cpu;
	bool *was_shared; /* for each event: whether the kernel ever took its counter away */
	u64 missed_ends;
	ARRAY(int) deadlines;
};

int counters_init(struct counters *counters, struct sources *sources, u32 slots_per_cpu);
void counters_deinit(struct counters *counters);

/* Hands BPF the events that were just opened on a CPU. */
int counters_connect(struct counters *counters, u32 cpu);

/* Takes note of every target thread's own counters. It comes before the start. */
int counters_sweep(struct counters *counters);

/* Has each CPU stop counting at the run's end, by itself. It comes just after the start. */
void counters_arm_deadline(struct counters *counters);

/* Credits the threads that are running now. The first call after the start begins the counting. */
void counters_flush(struct counters *counters);

/*
 * Adds one CPU's slots, as in struct cpu_counts, to `counts`, which has an item for each event.
 * Those from FIRST_EVENT_SLOT on are read only if there is some SLOT_SEEN_TIME.
 */
void counters_add_slots(const struct counters *counters, u32 cpu, const volatile __u64 *slots,
			struct count *counts);

/* Adds everything that has been credited since the start. */
void counters_add_totals(const struct counters *counters, struct count *counts);
