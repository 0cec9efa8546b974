/* The kernel's own event names for hardware: generic events, caches, raw codes and sysfs names. */
#include <stdio.h>

#include "base/fs.h"
#include "base/log.h"
#include "event/names.h"

static const struct builtin generic_events[] = {
	{ "cycles", "cpu-cycles", PERF_COUNT_HW_CPU_CYCLES },
	{ "instructions", NULL, PERF_COUNT_HW_INSTRUCTIONS },
	{ "cache-references", NULL, PERF_COUNT_HW_CACHE_REFERENCES },
	{ "cache-misses", NULL, PERF_COUNT_HW_CACHE_MISSES },
	{ "branches", "branch-instructions", PERF_COUNT_HW_BRANCH_INSTRUCTIONS },
	{ "branch-misses", NULL, PERF_COUNT_HW_BRANCH_MISSES },
	{ "bus-cycles", NULL, PERF_COUNT_HW_BUS_CYCLES },
	{ "stalled-cycles-frontend", "idle-cycles-frontend",
	  PERF_COUNT_HW_STALLED_CYCLES_FRONTEND },
	{ "stalled-cycles-backend", "idle-cycles-backend", PERF_COUNT_HW_STALLED_CYCLES_BACKEND },
	{ "ref-cycles", NULL, PERF_COUNT_HW_REF_CPU_CYCLES },
	{},
};

/* In the order of enum perf_hw_cache_id, and of the operations with their two results. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
				      "iTLB",	   "branch",	"node" };
static const char *const cache_results[] = { "loads",	     "load-misses", "stores",
					     "store-misses", "prefetches",  "prefetch-misses" };

#define CACHE_EVENTS (ARRAY_SIZE(caches) * ARRAY_SIZE(cache_results))
#define CACHE_NAME_SIZE 32

static u64 cache_event(size_t index, char name[CACHE_NAME_SIZE])
{
	u64 cache = index / ARRAY_SIZE(cache_results), result = index % ARRAY_SIZE(cache_results);

	snprintf(name, CACHE_NAME_SIZE, "%s-%s", caches[cache], cache_results[result]);
	return cache | result / 2 << 8 | result % 2 << 16;
}

/* On a hybrid CPU, the upper half of a generic event's config says which PMU is meant. */
static enum match add_hardware(struct event_list *list, const char *label, u32 type, u64 config)
{
	struct event *event = event_append(list, label, &hardware_kind);
	const struct pmu *cores[MAX_CORE_PMUS];
	size_t count = pmu_cores(&list->pmus, cores);

	if (count <= 1)
		event_add_encoding(event, count ? cores[0] : NULL, type, config);
	for (size_t i = 0; count > 1 && i < count; i++) {
		if (type == PERF_TYPE_RAW)
			event_add_encoding(event, cores[i], cores[i]->type, config);
		else
			event_add_encoding(event, cores[i], type,
					   (u64)cores[i]->type << 32 | config);
	}
	return MATCH_FOUND;
}

static enum match add_sysfs_event(struct event_list *list, const char *label, const char *name)
{
	const struct pmu *cores[MAX_CORE_PMUS];
	size_t count = pmu_cores(&list->pmus, cores);
	struct event *event = NULL;

	for (size_t i = 0; i < count; i++) {
		if (!pmu_has_event(cores[i], name))
			continue;
		event = event ?: event_append(list, label, &hardware_kind);
		if (pmu_encode(cores[i], name, &event_add_encoding(event, cores[i], 0, 0)->attr))
			return MATCH_FAILED;
	}
	return event ? MATCH_FOUND : MATCH_NOT_MINE;
}

enum match generic_parse(struct event_list *list, const char *label, const char *name)
{
	size_t hex_digits = name[0] == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
	const struct builtin *generic = builtin_find(generic_events, name);

	if (generic)
		return add_hardware(list, label, PERF_TYPE_HARDWARE, generic->config);
	for (size_t i = 0; i < CACHE_EVENTS; i++) {
		char cache_name[CACHE_NAME_SIZE];
		u64 config = cache_event(i, cache_name);

		if (builtin_name_is(name, cache_name))
			return add_hardware(list, label, PERF_TYPE_HW_CACHE, config);
	}
	if (hex_digits && hex_digits <= 16 && !name[1 + hex_digits])
		return add_hardware(list, label, PERF_TYPE_RAW, strtoull(name + 1, NULL, 16));
	return add_sysfs_event(list, label, name);
}

static void sysfs_for_each(struct event_list *list, name_visitor *visit, void *context)
{
	AUTO_GLOB glob_t found = fs_glob("%s/*/events/*", list->pmus.root);

	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *pmu = found.gl_pathv[i] + strlen(list->pmus.root) + 1;
		AUTO_FREE char *pmu_name = xstrndup(pmu, strcspn(pmu, "/"));
		AUTO_FREE char *name = xasprintf("%s/%s/", pmu_name, basename(pmu));
		const struct pmu *owner = pmu_find(&list->pmus, pmu_name);

		/* Files such as energy-pkg.scale describe an event and are none. */
		if (owner && pmu_serves_tasks(owner) && !strchr(basename(pmu), '.'))
			visit(context, name, "PMU");
	}
}

void generic_for_each(struct event_list *list, name_visitor *visit, void *context)
{
	builtin_for_each(generic_events, "hardware", visit, context);
	for (size_t i = 0; i < CACHE_EVENTS; i++) {
		char name[CACHE_NAME_SIZE];

		cache_event(i, name);
		visit(context, name, "hardware");
	}
	sysfs_for_each(list, visit, context);
}
