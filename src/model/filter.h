/* Passes on the samples that `report`'s filters choose. */
#pragma once

#include "base/alloc.h"
#include "model/grouping.h"

struct patterns {
	ARRAY(const char *) all;
};

struct filter_options {
	const u32 *pids, *tids;
	size_t pid_count, tid_count;
	struct patterns comms, events;
	/* From the first sample, or in Unix time if later than 2001. `to` is 0 for no limit. */
	u64 from, to;
	struct grouping by; /* the keys to look out for */
};

struct filter {
	struct sink sink;
	struct sink *next;
	const struct filter_options *options;
	u64 first_time;
	u64 seen, passed, lost;
	struct grouping missing; /* those of the keys that no sample that passed has had */
};

bool filter_range_is_empty(const struct filter_options *options);

void filter_init(struct filter *filter, const struct filter_options *options, struct sink *next);
