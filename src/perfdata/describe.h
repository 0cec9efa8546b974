/* Works out what an event's attributes mean: its name, its unit, and what its samples carry. */
#pragma once

#include "perfdata/recording.h"

/* Fills in the rest of the event. */
void describe_event(const struct recording *recording, struct recorded_event *event);

/* Whether the event is only there to carry mappings and the like. */
bool event_is_dummy(const struct recorded_event *event);

/* Whether it is that of `perf record --off-cpu`. */
bool event_is_off_cpu(const struct recorded_event *event);

/* Whether the event's registers are those of the architecture that tgprof was built for. */
bool event_is_native(const struct recording *recording, const struct recorded_event *event);
