/* What `stat` finds for one event, in all of the target or in one thread. */
#pragma once

#include "base/util.h"

struct count {
	u64 raw;
	u64 time_enabled; /* how long the target ran */
	u64 time_running; /* for how much of that the event had a counter */
};

struct count_row {
	const char *event;
	bool is_time;
	struct count count;
};

/* One row for each event. */
struct count_set {
	u64 time; /* Unix nanoseconds at the end of an interval; 0 for a whole run */
	u64 elapsed;
	u32 pid, tid; /* 0 for all of the target */
	const char *comm;
	size_t row_count;
	const struct count_row *rows;
};

/* Returns false for an event that never ran while the target did. */
static inline bool count_scale(struct count count, u64 *scaled)
{
	__uint128_t wide = count.time_running ? (__uint128_t)count.raw * count.time_enabled /
							count.time_running :
						0;

	*scaled = wide > UINT64_MAX ? UINT64_MAX : (u64)wide;
	return count.time_running || !count.time_enabled;
}
