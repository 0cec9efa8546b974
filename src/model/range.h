/* The range of time that --from and --to choose. */
#pragma once

#include "base/util.h"

enum moment_kind {
	MOMENT_NONE,
	MOMENT_AFTER_START, /* counted from the first sample */
	MOMENT_UNIX,
	MOMENT_OF_DAY /* local, on the first sample's day */
};

struct moment {
	enum moment_kind kind;
	u64 ns;
};

struct time_range {
	struct moment from, to;
};

/* Takes 90s, -5m (before now), Unix seconds, 15:29:05, or ISO 8601, in local time by default. */
bool moment_parse(const char *text, struct moment *moment);

/* Whether it is empty whatever the samples are. */
bool range_is_empty(const struct time_range *range);

/* Gives the Unix nanoseconds at which the range starts, and before which it ends. */
void range_resolve(const struct time_range *range, u64 first_time, u64 *from, u64 *to);
