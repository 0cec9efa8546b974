#include "format/accesses.h"

/* Latencies keep their four leading bits, so each is within 13% of the truth. */
#define STEPS 8
#define MAX_LABELS_SHOWN 8
#define MAX_OFFSETS_SHOWN 4

static u32 latency_bucket(u32 latency)
{
	u32 shift = latency < STEPS ? 0 : 28 - __builtin_clz(latency);

	return shift * STEPS + (latency >> shift);
}

static u64 bucket_latency(u32 bucket)
{
	return bucket < STEPS ? bucket : (u64)(STEPS + bucket % STEPS) << (bucket / STEPS - 1);
}

void accesses_add(struct accesses *accesses, u32 row, struct labels *labels,
		  const struct sample *sample, struct access_columns columns)
{
	while (accesses->rows.count <= row)
		array_push(&accesses->rows, (struct row_accesses){});

	struct row_accesses *own = &accesses->rows.items[row];
	struct tallies *tallies = &accesses->tallies;

	if (columns.sharing && sample->datum.address) {
		u32 data = label_of_key(labels, KEY_DATA, sample, NULL, &sample->datum);
		struct tally_entry *thread =
			tally_entry(tallies, &own->threads,
				    label_of_key(labels, KEY_THREAD, sample, NULL, NULL));

		thread->weight += sample->period;
		thread->offsets |= (u64)1 << sample->datum.address % 64;
		tally_entry(tallies, &own->data, data)->weight += sample->period;
	}
	if (sample->memory.level) {
		u32 level = label_of_text(labels, LABEL_GROUP, sample->memory.level);

		tally_entry(tallies, &own->levels, level)->weight += sample->period;
	}
	if (sample->memory.latency)
		tally_entry(tallies, &own->latencies, latency_bucket(sample->memory.latency))
			->weight++;
}

void accesses_deinit(struct accesses *accesses)
{
	free(accesses->rows.items);
	tallies_deinit(&accesses->tallies);
}

void accesses_add_headings(struct grid *grid, struct access_columns columns)
{
	if (columns.hardware) {
		grid_add_cell(grid, "LATENCY P50/P90/P99");
		grid_add_cell(grid, "LEVELS");
	}
	if (columns.sharing) {
		grid_add_cell(grid, "WHAT");
		grid_add_cell(grid, "THREADS AND OFFSETS");
	}
}

static u64 total_weight(const struct tally_list *list)
{
	u64 total = 0;

	array_for_each(entry, &list->all)
		total += entry->weight;
	return total;
}

static int lowest_label_first(const void *left, const void *right)
{
	const struct tally_entry *a = left, *b = right;

	return COMPARE(a->label, b->label);
}

static void add_percentiles(struct grid *grid, struct tally_list buckets)
{
	static const u32 percentiles[] = { 50, 90, 99 };
	u64 count = total_weight(&buckets), below = 0;
	size_t next = 0;

	array_sort(&buckets.all, lowest_label_first);
	array_for_each(bucket, &buckets.all) {
		for (below += bucket->weight;
		     next < ARRAY_SIZE(percentiles) && below * 100 >= count * percentiles[next];
		     next++)
			buffer_printf(&grid->text, "%s%lu", next ? "/" : "",
				      bucket_latency(bucket->label));
	}
	grid_end_cell(grid);
	free(buckets.all.items);
}

static void add_offsets(struct buffer *text, u64 offsets)
{
	for (int shown = 0; offsets && shown < MAX_OFFSETS_SHOWN; shown++, offsets &= offsets - 1)
		buffer_printf(text, " +%d", __builtin_ctzl(offsets));
	buffer_add_text(text, offsets ? " ..." : "");
}

static int heaviest_first(const void *left, const void *right, void *labels)
{
	const struct tally_entry *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?:
		       strverscmp(label_name(labels, a->label), label_name(labels, b->label));
}

enum detail {
	NAME_ONLY,
	WITH_OFFSETS,
	WITH_SHARE
};

static void add_heaviest(struct grid *grid, struct tally_list list, const struct labels *labels,
			 enum detail detail)
{
	size_t shown = MIN(list.all.count, detail == NAME_ONLY ? 1 : MAX_LABELS_SHOWN);
	u64 whole = total_weight(&list);

	if (shown)
		qsort_r(list.all.items, list.all.count, sizeof(*list.all.items), heaviest_first,
			(void *)labels);
	for (size_t i = 0; i < shown; i++) {
		const struct tally_entry *entry = &list.all.items[i];

		buffer_add_text(&grid->text, i ? ", " : "");
		buffer_add_text(&grid->text, label_name(labels, entry->label));
		if (detail == WITH_OFFSETS)
			add_offsets(&grid->text, entry->offsets);
		else if (detail == WITH_SHARE)
			buffer_printf(&grid->text, " %.0f%%",
				      100.0 * (double)entry->weight / (double)MAX(whole, 1));
	}
	if (shown < list.all.count)
		buffer_printf(&grid->text, ", and %zu more", list.all.count - shown);
	grid_end_cell(grid);
	free(list.all.items);
}

void accesses_add_cells(struct grid *grid, const struct accesses *accesses, u32 row,
			const struct labels *labels, struct access_columns columns)
{
	const struct tallies *tallies = &accesses->tallies;
	struct row_accesses own = {};

	if (row < accesses->rows.count)
		own = accesses->rows.items[row];
	if (columns.hardware) {
		add_percentiles(grid, tally_list(tallies, own.latencies));
		add_heaviest(grid, tally_list(tallies, own.levels), labels, WITH_SHARE);
	}
	if (columns.sharing) {
		add_heaviest(grid, tally_list(tallies, own.data), labels, NAME_ONLY);
		add_heaviest(grid, tally_list(tallies, own.threads), labels, WITH_OFFSETS);
	}
}
