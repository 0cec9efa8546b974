/* Address ranges with a value each: symbols, functions, compile units. Add, sort, then find. */
#pragma once

#include "base/alloc.h"

struct span {
	u64 start;
	u32 size;
	u32 rank; /* of spans that start together, the lowest rank wins */
	union {
		const char *name;
		u64 value;
	};
};

struct spans {
	ARRAY(struct span) all;
};

void spans_sort(struct spans *spans);

/* Returns the span that holds `address`, never merely the nearest; else NULL. */
const struct span *spans_find(const struct spans *spans, u64 address);

/* Returns the best span that starts exactly at `address`, even if it has no size. */
const struct span *spans_find_start(const struct spans *spans, u64 address);
