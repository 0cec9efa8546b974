/* When counting: the events that BPF takes from each task's own counters, with no perf event. */
#pragma once

#include "event/event.h"

#define NO_OWN_SLOT (-1)

/* Returns the event's slot in struct cpu_counts. */
int own_slot(const struct event_list *list, u32 event);
