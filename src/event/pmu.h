/* The PMUs that sysfs describes, and the encoding of their terms. */
#pragma once

#include <linux/perf_event.h>

#include "base/alloc.h"
#include "base/cpus.h"

#define PMU_SYSFS "/sys/bus/event_source/devices"
#define MAX_CORE_PMUS 4

struct pmu {
	char *name;
	char *directory;
	u32 type;
	u32 max_precise;
	bool has_own_cpus; /* as each kind of core in a hybrid CPU has */
	struct cpus cpus;
};

/* Set `root` to PMU_SYSFS or a fixture. PMUs are read on first use. */
struct pmus {
	const char *root;
	/* Opens and closes an event; returns 0 or the errno. If NULL, sysfs is taken at its word.
	 */
	int (*try_open)(const struct perf_event_attr *attr, u32 cpu);
	ARRAY(struct pmu *) loaded;
};

void pmus_deinit(struct pmus *pmus);

/* Returns NULL if there is no such PMU. */
const struct pmu *pmu_find(struct pmus *pmus, const char *name);

/* Finds the PMUs that count the CPUs' own events: none, one, or several on a hybrid CPU. */
size_t pmu_cores(struct pmus *pmus, const struct pmu *cores[MAX_CORE_PMUS]);
bool pmus_have_cores(struct pmus *pmus);

/* A hybrid CPU's PMUs list only online CPUs. This reads the lists again if none has `cpu`. */
void pmus_learn_cpu(const struct pmus *pmus, u32 cpu);

/* False for the PMUs of a whole socket, and for those that write traces, such as Arm's SPE. */
bool pmu_serves_tasks(const struct pmu *pmu);

bool pmu_has_event(const struct pmu *pmu, const char *name);
bool pmu_has_term(const struct pmu *pmu, const char *name);

/* Whether the PMU's driver turns down the event itself, and not just this user or this moment. */
bool pmu_refuses(const struct pmus *pmus, const struct pmu *pmu, struct perf_event_attr attr);

/* Applies a list such as "event=0xcd,umask=1" or "mem-loads,ldlat=30" to `attr`. */
int pmu_encode(const struct pmu *pmu, const char *terms, struct perf_event_attr *attr);
