/* Turns raw samples into samples, with names, stacks and data addresses, and feeds a sink. */
#pragma once

#include "memory/timer.h"
#include "model/raw.h"
#include "proc/host.h"

struct resolver_options {
	enum stack_mode stack_mode; /* unless it is off, every sample gets a stack */
	u64 max_frames;
	bool lines, cgroups, queries, types, sites, debuginfod;
	bool follows_forks;   /* a target's children are targets */
	bool keeps_data;      /* data mappings matter, and are reported, as well as code */
	bool traces_syscalls; /* which misses 32-bit processes, so the first of those is reported */
	size_t max_open_files;
	size_t module_budget,
		jit_budget; /* memory for binaries and perf maps; 0 for the defaults */
};

/* What became of one event's raw samples. */
struct event_tally {
	u64 samples, lost, unwritten;
	u64 with_address, with_next_address;
	u64 verdicts[TIMER_IN_KERNEL + 1]; /* of a memory event on the timer */
};

struct resolver_totals {
	bool has_stacks;
	u64 stack_ends[STACK_BROKEN + 1];
	u64 mapping_gaps, unreadable_processes, unreadable_files;
	const char *first_unreadable_file;
	size_t image_bytes, jit_bytes; /* held at present */
};

struct resolver;

/* The host and the sink must outlive it. */
struct resolver *resolver_create(const struct resolver_options *options, struct host *host,
				 struct sink *sink);
void resolver_destroy(struct resolver *resolver);

/* Where the input sends its samples, losses and changes. */
struct raw_sink *resolver_input(struct resolver *resolver);

/*
 * Says that every sample from before `time` has come. Call it between batches, as it is also when
 * the resolver lets go of what is no longer used.
 */
void resolver_reach(struct resolver *resolver, u64 time);

/* Reads a process's mappings now, while it is alive. Call it before the first sample. */
void resolver_add_process(struct resolver *resolver, u32 pid);

/* From the input's clock to Unix nanoseconds. */
u64 resolver_wall_time(struct resolver *resolver, u64 time);

/* By the index in the event's label. It is valid until a higher index is seen. */
struct event_tally *resolver_tally(struct resolver *resolver, u32 event);
struct resolver_totals resolver_totals(const struct resolver *resolver);

/* Says what would bring back the names that were missing. */
void resolver_print_hints(const struct resolver *resolver);
