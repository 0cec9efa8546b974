/* Sets of CPUs, as the kernel lists them: "0,2-3". */
#pragma once

#include "base/util.h"

#define MAX_CPUS 8192

struct cpus {
	u64 bits[MAX_CPUS / 64];
};

static inline bool cpus_has(const struct cpus *cpus, u32 cpu)
{
	return cpu < MAX_CPUS && cpus->bits[cpu / 64] >> cpu % 64 & 1;
}

static inline void cpus_add(struct cpus *cpus, u32 cpu)
{
	cpus->bits[cpu / 64] |= (u64)1 << cpu % 64;
}

bool cpus_parse(struct cpus *cpus, const char *list);

/* `which` is "online" or "possible". */
int cpus_read(struct cpus *cpus, const char *which);

/* One more than the highest CPU in the set. */
u32 cpus_end(const struct cpus *cpus);
u32 cpus_count(const struct cpus *cpus);
