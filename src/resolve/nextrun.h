/*
 * Where a timer sample's registers tell neither its address nor the next one, catches what the same
 * instruction accesses on a later run. One breakpoint serves a batch of samples, and the time that
 * breakpoints are armed is bounded.
 */
#pragma once

#include "memory/timer.h"

#define NEXT_RUN_POOLS 64

/* Zeroed, it is ready. */
struct next_runs {
	struct next_run_pool {
		u32 tid;
		enum memory_op op;
		u64 ip, caught_at;
		u32 count, used;
		u64 addresses[MAX_CAUGHT_RUNS];
	} pools[NEXT_RUN_POOLS];
	u64 window_start, spent_ns;
};

struct next_run_request {
	const struct timer_access *access;
	enum memory_op op;
	u32 tid;
	u64 thread_pointer;
	u64 time; /* of the sample */
};

/* Returns 0 if there is none to be had. */
u64 next_runs_take(struct next_runs *runs, struct host *host,
		   const struct next_run_request *request);
