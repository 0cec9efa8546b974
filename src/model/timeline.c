#include "model/timeline.h"

#define FINEST_TIME_SHIFT 20 /* about a millisecond */
#define KEY_BYTES offsetof(struct cell, weight)

static void merge(struct timeline *timeline, const struct cell *cell)
{
	u64 key = hash_bytes(cell, KEY_BYTES, 0);

	for (uintptr_t found; (found = (uintptr_t)table_get(&timeline->by_key, key)); key++) {
		if (!memcmp(&timeline->cells.items[found - 1], cell, KEY_BYTES)) {
			timeline->cells.items[found - 1].weight += cell->weight;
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
	/* In place: merging never writes past the cell that it reads. */
	for (size_t i = 0; i < count; i++) {
		struct cell cell = timeline->cells.items[i];

		cell.first >>= time_bits;
		cell.last >>= time_bits;
		cell.what >>= what_bits;
		merge(timeline, &cell);
	}
}

void timeline_add(struct timeline *timeline, struct cell cell)
{
	u32 needed = MAX(timeline->time_shift, FINEST_TIME_SHIFT);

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
	merge(timeline, &cell);
	while (timeline->whats.count > timeline->what_limit)
		coarsen(timeline, 0, 1);
}

void timeline_deinit(struct timeline *timeline)
{
	free(timeline->cells.items);
	table_clear(&timeline->by_key, NULL);
	table_clear(&timeline->whats, NULL);
}
