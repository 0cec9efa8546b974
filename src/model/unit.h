/* What an event's periods measure. */
#pragma once

#include "model/sample.h"

enum unit {
	UNIT_UNSTATED,
	UNIT_COUNT,
	UNIT_NS,
	UNIT_BYTES
};

extern const char *const unit_names[UNIT_BYTES + 1];

enum unit unit_of(const struct event_label *event);

/* How a sample with this name and no `unit` is read. Only the name and the meaning are set. */
struct event_label unit_told_by_name(const char *name);

/* Whether the event's samples are read rightly without a `unit`. */
bool unit_goes_without_saying(const struct event_label *event);

static inline bool unit_means_the_same(const struct event_label *a, const struct event_label *b)
{
	return unit_of(a) == unit_of(b) && a->is_off_cpu == b->is_off_cpu;
}
