#include "format/accesses.h"

/* Latencies keep their four leading bits, so each is within 13% of the truth. */
#define STEPS 8
#define LATENCY_BUCKETS (32 * STEPS)
#define MAX_OFFSETS_SHOWN 4

static void tally_add(struct tally *tally, u32 label, u64 weight, u64 offsets)
{
	struct tally_entry *entry = tally->entries;

	while (entry < tally->entries + tally->count && entry->label != label)
		entry++;
	if (entry == tally->entries + MAX_TALLIED) {
		tally->has_more = true;
		return;
	}
	tally->count += entry == tally->entries + tally->count;
	*entry = (struct tally_entry){ label, entry->weight + weight, entry->offsets | offsets };
	for (; entry > tally->entries && entry->weight > entry[-1].weight; entry--) {
		struct tally_entry lighter = entry[-1];

		entry[-1] = *entry;
		*entry = lighter;
	}
}

static u32 latency_bucket(u32 latency)
{
	u32 shift = latency < STEPS ? 0 : 28 - __builtin_clz(latency);

	return shift * STEPS + (latency >> shift);
}

static u64 bucket_latency(u32 bucket)
{
	return bucket < STEPS ? bucket : (u64)(STEPS + bucket % STEPS) << (bucket / STEPS - 1);
}

void accesses_add(struct accesses *accesses, struct labels *labels, const struct sample *sample,
		  struct access_columns columns)
{
	if (columns.sharing && sample->datum.address) {
		accesses->what =
			accesses->what ?:
				label_of_key(labels, KEY_DATA, sample, NULL, &sample->datum) + 1;
		tally_add(&accesses->threads, label_of_key(labels, KEY_THREAD, sample, NULL, NULL),
			  sample->period, (u64)1 << sample->datum.address % 64);
	}
	if (sample->memory.level)
		tally_add(&accesses->levels,
			  label_of_text(labels, LABEL_GROUP, sample->memory.level), sample->period,
			  0);
	if (sample->memory.latency) {
		accesses->latencies =
			accesses->latencies ?: xcalloc((size_t)LATENCY_BUCKETS, sizeof(u32));
		accesses->latencies[latency_bucket(sample->memory.latency)]++;
	}
}

void accesses_destroy(void *accesses)
{
	free(((struct accesses *)accesses)->latencies);
	free(accesses);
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

static void add_percentiles(struct buffer *text, const u32 *histogram)
{
	static const u32 percentiles[] = { 50, 90, 99 };
	u64 count = 0, below = 0;
	size_t next = 0;

	for (u32 bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
		count += histogram[bucket];
	for (u32 bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
		for (below += histogram[bucket];
		     next < ARRAY_SIZE(percentiles) && below * 100 >= count * percentiles[next];
		     next++)
			buffer_printf(text, "%s%lu", next ? "/" : "", bucket_latency(bucket));
	}
}

static void add_offsets(struct buffer *text, u64 offsets)
{
	for (int shown = 0; offsets && shown < MAX_OFFSETS_SHOWN; shown++, offsets &= offsets - 1)
		buffer_printf(text, " +%d", __builtin_ctzl(offsets));
	buffer_add_text(text, offsets ? " ..." : "");
}

static void add_tally(struct grid *grid, const struct tally *tally, const struct labels *labels)
{
	u64 whole = 0;

	for (u32 i = 0; i < tally->count; i++)
		whole += tally->entries[i].weight;
	for (const struct tally_entry *entry = tally->entries;
	     entry < tally->entries + tally->count; entry++) {
		buffer_printf(&grid->text, "%s%s", entry > tally->entries ? ", " : "",
			      label_name(labels, entry->label));
		if (entry->offsets)
			add_offsets(&grid->text, entry->offsets);
		else
			buffer_printf(&grid->text, " %.0f%%",
				      100.0 * (double)entry->weight / (double)MAX(whole, 1));
	}
	grid_add_cell(grid, tally->has_more ? ", and more" : "");
}

void accesses_add_cells(struct grid *grid, const struct accesses *accesses,
			const struct labels *labels, struct access_columns columns)
{
	static const struct accesses none;

	accesses = accesses ?: &none;
	if (columns.hardware) {
		if (accesses->latencies)
			add_percentiles(&grid->text, accesses->latencies);
		grid_end_cell(grid);
		add_tally(grid, &accesses->levels, labels);
	}
	if (columns.sharing) {
		grid_add_cell(grid, accesses->what ? label_name(labels, accesses->what - 1) : "");
		add_tally(grid, &accesses->threads, labels);
	}
}
