/* Turns a record from BPF into a sample: names, stack, data address and fields. */
#pragma once

#include <limits.h>

#include "capture/program.h"
#include "event/fields.h"
#include "memory/region.h"
#include "proc/cgroup.h"
#include "session/nextrun.h"
#include "symbol/hints.h"
#include "symbol/kernel.h"
#include "unwind/unwind.h"

/* What became of one event's records. */
struct event_tally {
	u64 samples, lost, unwritten;
	u64 with_address, with_next_address;
	u64 verdicts[TIMER_IN_KERNEL + 1]; /* of a memory event on the timer */
};

struct resolver_options {
	enum stack_mode stack_mode;
	u64 max_frames;
	bool lines, cgroups;
};

struct resolver {
	const struct event_list *events;
	const struct program *program;
	struct resolver_options options;
	struct event_label *labels;
	struct event_tally *tallies;
	u64 stack_ends[STACK_BROKEN + 1];

	struct code_index code;
	struct kernel_names kernel;
	struct regions regions;
	struct next_runs next_runs;
	struct cgroup_names cgroups;
	struct hints hints;

	/* Reused from one sample to the next. */
	struct frames frames;
	struct decoded_fields fields;
	struct field extras[1];
	char comm[COMM_SIZE + 1];
	char strings[MAX_SYSCALL_STRINGS][PATH_MAX];
};

void resolver_init(struct resolver *resolver, const struct event_list *events,
		   const struct program *program, struct tracker *tracker,
		   const struct resolver_options *options);
void resolver_deinit(struct resolver *resolver);

/* Fills in everything but the time. Returns false if the record makes no sample. */
bool resolver_resolve(struct resolver *resolver, const struct record *record,
		      struct sample *sample);
