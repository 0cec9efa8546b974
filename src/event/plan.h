/* The perf events to open on one CPU, in order, with the helpers that the hardware demands. */
#pragma once

#include "event/event.h"

enum opening_role {
	OPEN_EVENT,
	OPEN_STARTER,	  /* the clock that stands in at the start; see clock.h */
	OPEN_AUXILIARY,	  /* leads a group only because the PMU demands it */
	OPEN_GROUP_CLOCK, /* counts the time that a counted group is on the PMU */
};

#define NO_LEADER (-1)

struct opening {
	struct perf_event_attr attr;
	enum opening_role role;
	u32 event;  /* for a helper, the group's first event */
	int leader; /* the index of the group leader's opening */
	u64 cookie; /* tells the BPF program which event fired */
};

struct plan {
	ARRAY(struct opening) openings;
};

/* Replaces the content of `plan`. The caller frees `plan->openings.items`. */
void plan_cpu(struct plan *plan, const struct event_list *list, u32 cpu);

/* Returns NULL if the event does not exist on that kind of core. */
const struct encoding *plan_encoding(const struct event *event, u32 cpu);

/* How many of `cpus` are of a kind that lacks the event. */
u32 plan_uncovered_cpus(const struct event *event, const struct cpus *cpus);

/* Whether the group that starts at event `first` can be multiplexed. */
bool plan_group_has_hardware(const struct event_list *list, u32 first);
