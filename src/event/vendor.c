/* Vendors' event names, through libpfm4. */
#include <ctype.h>
#include <linux/perf_event.h>

/* libpfm4 carries its own copy of the kernel's header, which this keeps out. */
#define __PERFMON_PERF_EVENT_H__ /* NOLINT(bugprone-reserved-identifier) */
#include <perfmon/pfmlib_perf_event.h>

#include "base/log.h"
#include "event/names.h"

const char *vendor_after_prefix(const char *typed, const char *prefix)
{
	for (; *prefix; typed++, prefix++) {
		bool are_separators = *typed && strchr(".:", *typed) && strchr(".:", *prefix);

		if (!are_separators && toupper((u8)*typed) != toupper((u8)*prefix))
			return NULL;
	}
	return typed;
}

static bool is_uncore_event(const char *name)
{
	pfm_event_info_t event = { .size = sizeof(event) };
	pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

	return pfm_get_event_info(pfm_find_event(name), PFM_OS_NONE, &event) == PFM_SUCCESS &&
	       pfm_get_pmu_info(event.pmu, &pmu) == PFM_SUCCESS && pmu.type == PFM_PMU_TYPE_UNCORE;
}

/* libpfm4 also lists the kernel's generic events and its tracepoints, which have parsers here. */
static bool is_core_pmu(pfm_pmu_t id, pfm_pmu_info_t *info)
{
	*info = (pfm_pmu_info_t){ .size = sizeof(*info) };
	return pfm_get_pmu_info(id, info) == PFM_SUCCESS && info->is_present &&
	       info->type == PFM_PMU_TYPE_CORE;
}

/* libpfm4 before 4.14 knows no hybrid CPU, and gives the raw type, which is the big cores'. */
static const struct pmu *core_of_type(struct event_list *list, u32 type)
{
	const struct pmu *cores[MAX_CORE_PMUS];
	size_t count = pmu_cores(&list->pmus, cores);

	for (size_t i = 0; i < count; i++) {
		if (cores[i]->type == type)
			return cores[i];
	}
	return NULL;
}

static enum match parse(struct event_list *list, const char *label, const char *name)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t request = { .attr = &attr, .size = sizeof(request) };

	if (pfm_initialize() != PFM_SUCCESS)
		return MATCH_NOT_MINE;
	if (is_uncore_event(name))
		return event_unavailable(list, NOT_FOR_TASKS, label);

	int result = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT_EXT,
					       &request);

	if (result == PFM_ERR_NOTFOUND ||
	    (result == PFM_SUCCESS &&
	     (attr.type == PERF_TYPE_SOFTWARE || attr.type == PERF_TYPE_TRACEPOINT)))
		return MATCH_NOT_MINE;
	if (result != PFM_SUCCESS)
		return log_error("bad vendor event '%s': %s; 'tgprof list %.*s' shows its forms",
				 name, pfm_strerror(result), (int)strcspn(name, ".:"), name);

	struct event *event = event_append(list, label, &hardware_kind);
	struct encoding *encoding =
		event_add_encoding(event, core_of_type(list, attr.type), attr.type, attr.config);

	encoding->attr.config1 = attr.config1;
	encoding->attr.config2 = attr.config2;
	encoding->attr.precise_ip = attr.precise_ip;
	encoding->attr.exclude_user = attr.exclude_user;
	encoding->attr.exclude_kernel = attr.exclude_kernel;
	return MATCH_FOUND;
}

static void visit_event(int index, name_visitor *visit, void *context)
{
	pfm_event_info_t event = { .size = sizeof(event) };
	bool has_umask = false;

	if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
		return;
	for (int i = 0; i < event.nattrs; i++) {
		pfm_event_attr_info_t attribute = { .size = sizeof(attribute) };

		if (pfm_get_event_attr_info(index, i, PFM_OS_NONE, &attribute) != PFM_SUCCESS ||
		    attribute.type != PFM_ATTR_UMASK)
			continue;

		AUTO_FREE char *name = xasprintf("%s:%s", event.name, attribute.name);

		visit(context, name, attribute.desc);
		has_umask = true;
	}
	if (!has_umask)
		visit(context, event.name, event.desc);
}

static void for_each(struct event_list *list, name_visitor *visit, void *context)
{
	if (!pmus_have_cores(&list->pmus) || pfm_initialize() != PFM_SUCCESS)
		return;
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t info;

		if (!is_core_pmu(id, &info))
			continue;
		for (int index = info.first_event; index != -1; index = pfm_get_event_next(index))
			visit_event(index, visit, context);
	}
}

/* These are only names, for events of other kinds. */
const struct event_kind vendor_names = { .parse = parse, .for_each = for_each };
