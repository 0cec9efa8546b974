/* The weight of each thread's functions over the last few seconds, for `top`. */
#pragma once

#include "model/grouping.h"
#include "model/labels.h"

enum recent_view {
	VIEW_FUNCTIONS,
	VIEW_THREADS,
	VIEW_FILES,
	VIEW_NAMES,
	VIEW_KEYS, /* those of --by */
	VIEW_COUNT
};

#define ANY_THREAD 0

/* All calls are ranked together, with their events in the place of functions. */
static inline u32 recent_ranking_of(const struct event_label *event)
{
	return event->is_call ? UINT32_MAX : event->index;
}

struct recent {
	struct sink sink;
	const struct grouping *by;
	struct labels labels;
	struct pool key_sets; /* each a label for every key of `by` */
	struct table entries;
	double seconds; /* that the weights stand for, faded as they are */
	u64 samples, lost;
};

struct recent_row {
	u32 label;  /* read it with recent_name() */
	u32 detail; /* a function's file, or else the row's busiest function */
	u32 state;  /* from label_of_state() */
	u32 tid;
	double weight, samples;
};

struct recent_rows {
	ARRAY(struct recent_row) all;
	double total;
};

void recent_init(struct recent *recent, const struct grouping *by);
void recent_deinit(struct recent *recent);

/*
 * Makes what is there count for less, and forgets what has faded away. Rows made earlier go stale.
 */
void recent_fade(struct recent *recent, double factor);

/* Replaces `rows` with those of one recent_ranking_of(), heaviest first. */
void recent_rank(const struct recent *recent, u32 ranking, u32 tid, enum recent_view view,
		 struct recent_rows *rows);

/* VIEW_KEYS has a column for each key, and the other views have one. */
const char *recent_name(const struct recent *recent, enum recent_view view,
			const struct recent_row *row, size_t column);
