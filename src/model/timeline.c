#include "model/timeline.h"

#include "base/reach.h"

#define FINEST_TIME_SHIFT 20 /* about a millisecond */
#define CELL_BUDGET ((size_t)1 << 17)
#define KEY_BYTES offsetof(struct cell, weight)

static void insert(struct timeline *timeline, const struct cell *cell)
{
	u64 key = hash_bytes(cell, KEY_BYTES, 0);

	for (uintptr_t found; (found = (uintptr_t)table_get(&timeline->by_key, key)); key++) {
		if (!memcmp(&timeline->cells.items[found - 1], cell, KEY_BYTES)) {
			timeline->cells.items[found - 1].weight += cell->weight;
			timeline->cells.items[found - 1].is_merged |= cell->is_merged;
			return;
		}
	}
	array_push(&timeline->cells, *cell);
	table_put(&timeline->by_key, key, (void *)timeline->cells.count);
	if (timeline->what_limit)
		table_put(&timeline->whats, cell->what, timeline);
}

static void coarsen(struct timeline *timeline, u32 time_bits, u32 what_bits)
{
	size_t count = timeline->cells.count;

	timeline->time_shift += time_bits;
	timeline->what_shift += what_bits;
	timeline->cells.count = 0;
	table_clear(&timeline->by_key, NULL);
	table_clear(&timeline->whats, NULL);
	/* In place: inserting never writes past the cell that it reads. */
	for (size_t i = 0; i < count; i++) {
		struct cell cell = timeline->cells.items[i];

		cell.first >>= time_bits;
		cell.last >>= time_bits;
		cell.what >>= what_bits;
		insert(timeline, &cell);
	}
}

static int compare_owners(const struct cell *a, const struct cell *b)
{
	return COMPARE(a->event, b->event)	 ?:
		       COMPARE(a->what, b->what) ?:
						   COMPARE(a->thread, b->thread);
}

static int by_owner_and_time(const void *left, const void *right)
{
	const struct cell *a = left, *b = right;

	return compare_owners(a, b) ?: COMPARE(a->first, b->first) ?: COMPARE(a->last, b->last);
}

/* Two neighbours that stay apart outweigh the limit, so the budget holds, plus one for each owner.
 */
static void merge_light_cells(struct timeline *timeline)
{
	ARRAY(u64) totals = {};
	struct cell *kept = NULL;

	array_for_each(cell, &timeline->cells)
		*array_reach(&totals, cell->event) += cell->weight;
	table_clear(&timeline->by_key, NULL);
	array_sort(&timeline->cells, by_owner_and_time);
	array_for_each(cell, &timeline->cells) {
		u64 limit = *array_reach(&totals, cell->event) / (CELL_BUDGET / 2);

		if (kept && !compare_owners(kept, cell) && kept->weight + cell->weight <= limit) {
			kept->last = MAX(kept->last, cell->last);
			kept->weight += cell->weight;
			kept->is_merged = true;
		} else {
			kept = kept ? kept + 1 : cell;
			*kept = *cell;
		}
	}
	timeline->cells.count = kept ? kept + 1 - timeline->cells.items : 0;
	coarsen(timeline, 0, 0);
	timeline->count_after_merging = timeline->cells.count;
	free(totals.items);
}

bool timeline_is_full(const struct timeline *timeline)
{
	return !timeline->is_exact &&
	       timeline->cells.count >= MAX(2 * CELL_BUDGET, timeline->count_after_merging / 2 * 3);
}

void timeline_add(struct timeline *timeline, struct cell cell)
{
	u32 needed = MAX(timeline->time_shift, FINEST_TIME_SHIFT);

	if (timeline_is_full(timeline))
		merge_light_cells(timeline);
	timeline->earliest =
		timeline->cells.count ? MIN(timeline->earliest, cell.first) : cell.first;
	timeline->latest = MAX(timeline->latest, cell.last);
	while ((timeline->latest - timeline->earliest) >> needed >= TIMELINE_BUCKETS)
		needed++;
	if (needed > timeline->time_shift)
		coarsen(timeline, needed - timeline->time_shift, 0);
	cell.first >>= timeline->time_shift;
	cell.last >>= timeline->time_shift;
	cell.what >>= timeline->what_shift;
	insert(timeline, &cell);
	while (timeline->whats.count > timeline->what_limit)
		coarsen(timeline, 0, 1);
}

void timeline_copy_activity(struct timeline *activity, const struct timeline *source)
{
	*activity = (struct timeline){ .is_exact = true,
				       .time_shift = source->time_shift,
				       .earliest = source->earliest,
				       .latest = source->latest };
	array_for_each(cell, &source->cells) {
		struct cell copy = *cell;

		copy.what = 0;
		insert(activity, &copy);
	}
}

void timeline_add_activity(struct timeline *activity, struct cell cell)
{
	cell.what = 0;
	timeline_add(activity, cell);
}

void timeline_deinit(struct timeline *timeline)
{
	free(timeline->cells.items);
	table_clear(&timeline->by_key, NULL);
	table_clear(&timeline->whats, NULL);
}
