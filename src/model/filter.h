/* Passes on the samples that `report`'s filters choose. */
#pragma once

#include "base/alloc.h"
#include "model/sample.h"

struct patterns {
	ARRAY(const char *) all;
};

struct filter_options {
	const u32 *pids, *tids;
	size_t pid_count, tid_count;
	struct patterns comms, events;
	/* From the first sample, or in Unix time if later than 2001. `to` is 0 for no limit. */
	u64 from, to;
};

struct filter {
	struct sink sink;
	struct sink *next;
	const struct filter_options *options;
	u64 first_time;
	u64 seen, passed, lost;
};

void filter_init(struct filter *filter, const struct filter_options *options, struct sink *next);
