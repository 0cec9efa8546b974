/* When an event's name is enough to tell its unit. */
#pragma once

#include "model/sample.h"

/* How a sample with this name and no `unit` is read. Only the name and the meaning are set. */
struct event_label unit_told_by_name(const char *name);

/* Whether the event's samples are read rightly without a `unit`. */
bool unit_goes_without_saying(const struct event_label *event);

static inline bool unit_means_the_same(const struct event_label *a, const struct event_label *b)
{
	return a->unit == b->unit && a->is_off_cpu == b->is_off_cpu && a->is_call == b->is_call;
}
