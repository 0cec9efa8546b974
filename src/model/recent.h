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

struct recent {
	struct sink sink;
	const struct grouping *by;
	struct labels labels;
	struct buffer text;
	struct table entries;
	double seconds; /* that the weights stand for, faded as they are */
	u64 samples, lost;
};

struct recent_row {
	u32 label, detail; /* the detail is a function's file, or else its busiest function */
	u32 tid;
	double weight;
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

/* Replaces `rows` with one event's, heaviest first. */
void recent_rank(const struct recent *recent, u32 event, u32 tid, enum recent_view view,
		 struct recent_rows *rows);
