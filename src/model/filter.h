/* Passes on the samples that the user's filters choose, live or from a recording. */
#pragma once

#include "base/pool.h"
#include "model/grouping.h"
#include "model/places.h"
#include "model/range.h"
#include "model/where.h"

struct patterns {
	ARRAY(const char *) all;
};

/* Zeroed, they choose everything. */
struct filter_options {
	const u32 *pids, *tids;
	size_t pid_count, tid_count;
	struct patterns comms, events, focus, ignore;
	struct time_range range;
	struct where *where;
	const struct grouping *by; /* not a filter, but its keys are looked out for; may be NULL */
};

/* A key that --by or --where names. */
struct key_use {
	const struct selector *selector;
	u32 position; /* in --where, from 1; 0 for --by */
};

struct key_uses {
	ARRAY(struct key_use) all;
};

/* The caller frees `all.items`. */
struct key_uses filter_key_uses(const struct filter_options *options);

struct filter {
	struct sink sink;
	struct sink *next;
	const struct filter_options *options;
	u64 seen, passed, lost;
	ARRAY(u64) dropped; /* samples, by event index */
	/* What no sample has had; for --by, none that passed. */
	struct key_uses missing;
	struct pool field_names; /* the first few that were seen while something was missing */

	u64 first_time, from, to;
	struct place_cache places;
	struct where_scratch scratch;
};

void filter_init(struct filter *filter, const struct filter_options *options, struct sink *next);
void filter_deinit(struct filter *filter);

/* Follows a run's summary, which counts the samples that reached the filter. */
void filter_print_summary(const struct filter *filter);
