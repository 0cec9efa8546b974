#include "event/own.h"

#include "bpf/records.h"

/* Members of a hardware group must count over the same time as it does. */
static bool is_beside_hardware(const struct event_list *list, const struct event *event)
{
	array_for_each(other, &list->events) {
		if (other->group == event->group && other->kind == &hardware_kind)
			return true;
	}
	return false;
}

int own_slot(const struct event_list *list, u32 index)
{
	const struct event *event = &list->events.items[index];
	const struct perf_event_attr *attr = &event->encodings[0].attr;

	if (!list->options.counting || attr->type != PERF_TYPE_SOFTWARE ||
	    is_beside_hardware(list, event))
		return NO_OWN_SLOT;
	if (event->kind == &clock_kind)
		return SLOT_TIME;
	/* A task's counters do not tell user mode from kernel mode. */
	if (attr->exclude_kernel || attr->exclude_user)
		return NO_OWN_SLOT;
	switch (attr->config) {
	case PERF_COUNT_SW_CONTEXT_SWITCHES:
		return SLOT_SWITCHES;
	case PERF_COUNT_SW_CPU_MIGRATIONS:
		return SLOT_MIGRATIONS;
	case PERF_COUNT_SW_PAGE_FAULTS_MIN:
		return SLOT_MINOR_FAULTS;
	case PERF_COUNT_SW_PAGE_FAULTS_MAJ:
		return SLOT_MAJOR_FAULTS;
	case PERF_COUNT_SW_PAGE_FAULTS:
		return SLOT_FAULTS;
	default:
		return NO_OWN_SLOT;
	}
}
