/* What a table adds up: a row for each event and each combination of the --by keys. */
#pragma once

#include "format/accesses.h"
#include "format/rows.h"
#include "model/lengths.h"
#include "model/profile.h"

/* The weight of the samples that have the row anywhere in their stacks. */
struct row_total {
	u64 weight;
	u64 last_sample; /* so that a recursive function counts once */
};

/* The arrays go by row, and each reaches only as far as the last row that needed it. */
struct sums {
	struct rows rows;
	ARRAY(struct row_sum) own;
	ARRAY(u64) base; /* the weights of a comparison's other side */
	ARRAY(struct row_total) totals;
	ARRAY(struct lengths) lengths[SIDE_COUNT];
	struct accesses accesses;
	struct table events_with_hardware, events_with_members;

	/* Later runs are drawn by count and not by time, so they are kept apart, by function. */
	struct rows next_rows, next_functions;
	ARRAY(u64) next_runs, next_function_runs;

	struct place_cache places;
	u64 sample_count;
	bool wants_totals, wants_next_runs, goes_by_cacheline, goes_by_place;
	bool calls_go_by_event; /* and not by the keys, which are only a default */
	bool adds_state; /* so that a wait's states stay apart, though --by does not name them */
};

/* Follows the profile's keys. */
void sums_init(struct sums *sums, const struct profile *profile, bool is_diff);
void sums_add(struct sums *sums, struct profile *profile, const struct sample *sample);
void sums_deinit(struct sums *sums);

/* A thread that waits for a lock is not accessing it, and a call has no address. */
static inline bool sums_show_sharing(const struct sums *sums, const struct event_label *event)
{
	return sums->goes_by_cacheline && !event_has_lengths(event);
}

struct row_sum sums_own(const struct sums *sums, u32 row);
const struct lengths *sums_lengths(const struct sums *sums, enum side side, u32 row);
u64 sums_base(const struct sums *sums, u32 row);
u64 sums_total(const struct sums *sums, u32 row);

/* All the later runs of the function that one of `next_rows` is in. */
u64 sums_function_runs(struct sums *sums, u32 next_row);
