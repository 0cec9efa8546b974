/*
 * Checks the clocks' samples against the CPU time that the kernel has charged to the target. That
 * is read a few times during the run, as a target can be gone by the end.
 */
#pragma once

#include "session/run.h"

struct audit_reading {
	u64 time, cpu_time;
};

struct audit {
	const struct run *run;
	struct audit_reading first;
	struct audit_reading pending; /* the samples have yet to reach it; `time` is 0 for none */
	struct audit_reading last;    /* the latest that they have reached */
	u64 *ticks, *ticks_at_last;   /* for each event: its records, with the lost ones */
	u64 next_reading;
};

/* What is known of one event, over the first `duration` nanoseconds of the run. */
struct audit_finding {
	u64 duration, cpu_time, sampled;
	bool differs; /* by more than chance explains */
};

void audit_init(struct audit *audit, const struct run *run);
void audit_deinit(struct audit *audit);

/* Takes a reading if one is due. The first call comes at the start of the run. */
void audit_read(struct audit *audit, bool is_last);

/* Says that every record from before `time` has been counted. */
void audit_reach(struct audit *audit, u64 time);

static inline void audit_count(struct audit *audit, u32 event, u64 time, u64 ticks)
{
	if (audit->pending.time)
		audit_reach(audit, time);
	audit->ticks[event] += ticks;
}

/* `skipped` ticks are known to be missing. Returns false if there is nothing to compare. */
bool audit_judge(const struct audit *audit, u32 event, u64 skipped, struct audit_finding *finding);
