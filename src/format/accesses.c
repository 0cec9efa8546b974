#include "format/accesses.h"

#include "base/reach.h"

#define IS_VARIED ((u32)1 << 31)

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

static const char *extra_text(const struct sample *sample, const char *name, int *length)
{
	const struct field *field = fields_find(sample->extras, sample->extra_count, name);
	bool is_text = field && field->type == FIELD_TEXT;

	*length = is_text ? (int)field->length : 0;
	return is_text ? field->text : "";
}

/* "order.price", or "THD+0x68". It is the label plus one, or 0 for a sample with no type. */
static u32 label_of_member(struct labels *labels, const struct sample *sample)
{
	int type_length, member_length;
	const char *type = extra_text(sample, "type", &type_length);
	const char *member = extra_text(sample, "member", &member_length);

	if (!type_length)
		return 0;

	AUTO_FREE char *name =
		xasprintf("%.*s%s%.*s", type_length, type,
			  member_length && *member != '+' ? "." : "", member_length, member);

	return label_of_text(labels, LABEL_GROUP, name) + 1;
}

struct access access_of(struct labels *labels, const struct sample *sample, bool with_sharing)
{
	struct access access = {};

	if (with_sharing && sample->datum.address) {
		access.data = label_of_variable(labels, &sample->datum) + 1;
		access.member = label_of_member(labels, sample);
		access.thread = label_of_thread(labels, sample) + 1;
		access.offset = sample->datum.address % CACHE_LINE_BYTES + 1;
	}
	if (sample->memory.level)
		access.level = label_of_text(labels, LABEL_GROUP, sample->memory.level) + 1;
	if (sample->memory.latency)
		access.latency = latency_bucket(sample->memory.latency) + 1;
	return access;
}

static void tally_access(struct tallies *tallies, struct row_tallies *row,
			 const struct access *access, struct row_sum sum)
{
	if (access->thread) {
		struct tally_entry *thread =
			tally_entry(tallies, &row->threads, access->thread - 1);

		thread->weight += sum.weight;
		thread->offsets |= (u64)1 << (access->offset - 1);
		tally_entry(tallies, &row->data, access->data - 1)->weight += sum.weight;
	}
	if (access->member) {
		struct tally_entry *member =
			tally_entry(tallies, &row->members, access->member - 1);

		member->weight += sum.weight;
		member->offsets |= (u64)1 << (access->offset - 1);
	}
	if (access->level)
		tally_entry(tallies, &row->levels, access->level - 1)->weight += sum.weight;
	if (access->latency)
		tally_entry(tallies, &row->latencies, access->latency - 1)->weight += sum.samples;
}

static u32 state_of(const struct accesses *accesses, u32 row)
{
	return row < accesses->rows.count ? accesses->rows.items[row] : 0;
}

/* The tallies of a row whose samples are all alike. */
static struct row_tallies tally_alike(struct tallies *tallies, const struct accesses *accesses,
				      u32 state, struct row_sum sum)
{
	struct row_tallies row = {};

	if (state)
		tally_access(tallies, &row, pool_get(&accesses->alike, state - 1), sum);
	return row;
}

void accesses_add(struct accesses *accesses, u32 row, struct row_sum before,
		  const struct access *access, u64 weight)
{
	u32 state = state_of(accesses, row);

	if (!(state & IS_VARIED)) {
		u32 alike = 0;

		if (access->thread || access->level || access->latency)
			alike = pool_add(&accesses->alike, access, sizeof(*access)) + 1;
		if (alike == state)
			return;
		if (!before.samples) {
			*array_reach(&accesses->rows, row) = alike;
			return;
		}
		array_push(&accesses->varied,
			   tally_alike(&accesses->tallies, accesses, state, before));
		state = IS_VARIED | (accesses->varied.count - 1);
		*array_reach(&accesses->rows, row) = state;
	}
	tally_access(&accesses->tallies, &accesses->varied.items[state & ~IS_VARIED], access,
		     (struct row_sum){ .weight = weight, .samples = 1 });
}

void accesses_deinit(struct accesses *accesses)
{
	free(accesses->rows.items);
	pool_clear(&accesses->alike);
	free(accesses->varied.items);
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
		if (columns.members)
			grid_add_cell(grid, "MEMBERS");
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
			struct row_sum sum, const struct labels *labels,
			struct access_columns columns)
{
	u32 state = state_of(accesses, row);
	struct tallies made = {};
	const struct tallies *tallies = state & IS_VARIED ? &accesses->tallies : &made;
	struct row_tallies own;

	if (state & IS_VARIED)
		own = accesses->varied.items[state & ~IS_VARIED];
	else
		own = tally_alike(&made, accesses, state, sum);
	if (columns.hardware) {
		add_percentiles(grid, tally_list(tallies, own.latencies));
		add_heaviest(grid, tally_list(tallies, own.levels), labels, WITH_SHARE);
	}
	if (columns.sharing) {
		add_heaviest(grid, tally_list(tallies, own.data), labels, NAME_ONLY);
		if (columns.members)
			add_heaviest(grid, tally_list(tallies, own.members), labels, WITH_OFFSETS);
		add_heaviest(grid, tally_list(tallies, own.threads), labels, WITH_OFFSETS);
	}
	tallies_deinit(&made);
}
