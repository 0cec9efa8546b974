/*
 * The part of --where that BPF can apply, before it reads the clock or copies a stack: comparisons
 * of numbers. Whatever it cannot judge passes, and the sink applies the whole expression again.
 */
#pragma once

#include "event/event.h"
#include "model/where.h"

/* Tests that several events share one table of. Zeroed, with `tests` set, it is empty. */
struct prefilter {
	struct where_test *tests; /* MAX_WHERE_TESTS of them */
	u32 count;
};

/* Returns the event's first test, or WHERE_ACCEPT or WHERE_REJECT. */
u16 prefilter_add(struct prefilter *prefilter, const struct where *where,
		  const struct event *event);
