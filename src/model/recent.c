#include "model/recent.h"

/* Threads and processes come and go, so the labels are started afresh beyond this many. */
#define MAX_LABELS 200000
#define FORGOTTEN_BELOW 0.01

struct recent_entry {
	u32 event, tid, labels[VIEW_COUNT];
	double weight, samples;
};

static void add_sample(struct sink *sink, const struct sample *sample)
{
	static const enum key keys[] = { [VIEW_FUNCTIONS] = KEY_SYM,
					 [VIEW_THREADS] = KEY_THREAD,
					 [VIEW_FILES] = KEY_DSO,
					 [VIEW_NAMES] = KEY_COMM };
	struct recent *recent = (struct recent *)sink;
	struct recent_entry wanted = { sample->event->index, sample->tid };

	for (enum recent_view view = 0; view < VIEW_COUNT; view++)
		wanted.labels[view] =
			label_of_key(&recent->labels, keys[view], sample, &sample->leaf, NULL);

	u64 key = hash_bytes(&wanted, offsetof(struct recent_entry, weight), 0);
	struct recent_entry *entry = table_get(&recent->entries, key);

	if (!entry)
		table_put(&recent->entries, key, entry = xclone(&wanted, sizeof(wanted)));
	entry->weight += (double)sample->period;
	entry->samples++;
	recent->samples++;
}

static void add_loss(struct sink *sink, const struct loss *loss)
{
	((struct recent *)sink)->lost += loss->count;
}

void recent_init(struct recent *recent)
{
	*recent = (struct recent){ { add_sample, add_loss } };
	labels_init(&recent->labels);
}

void recent_deinit(struct recent *recent)
{
	table_clear(&recent->entries, free);
	labels_deinit(&recent->labels);
}

static bool fade_entry(void *value, void *factor)
{
	struct recent_entry *entry = value;

	entry->weight *= *(double *)factor;
	entry->samples *= *(double *)factor;
	if (entry->samples >= FORGOTTEN_BELOW)
		return false;
	free(entry);
	return true;
}

void recent_fade(struct recent *recent, double factor)
{
	if (recent->labels.all.all.count > MAX_LABELS) {
		recent_deinit(recent);
		labels_init(&recent->labels);
		factor = 0;
	}
	recent->seconds *= factor;
	table_prune(&recent->entries, fade_entry, &factor);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct recent_row *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->label, b->label);
}

void recent_rank(const struct recent *recent, u32 event, u32 tid, enum recent_view view,
		 struct recent_rows *rows)
{
	ARRAY(struct recent_row) entries = {};
	struct table row_by_label = {};

	rows->all.count = 0;
	rows->total = 0;
	table_for_each(slot, &recent->entries) {
		const struct recent_entry *entry = slot->value;

		if (entry->event == event && (tid == ANY_THREAD || entry->tid == tid))
			array_push(&entries,
				   (struct recent_row){
					   entry->labels[view],
					   entry->labels[view == VIEW_FUNCTIONS ? VIEW_FILES :
										  VIEW_FUNCTIONS],
					   entry->tid, entry->weight });
	}
	/* A row takes its detail from its first entry, which is the heaviest. */
	array_sort(&entries, heaviest_first);
	array_for_each(entry, &entries) {
		uintptr_t row = (uintptr_t)table_get(&row_by_label, entry->label);

		rows->total += entry->weight;
		if (row) {
			rows->all.items[row - 1].weight += entry->weight;
		} else {
			array_push(&rows->all, *entry);
			table_put(&row_by_label, entry->label, (void *)rows->all.count);
		}
	}
	array_sort(&rows->all, heaviest_first);
	table_clear(&row_by_label, NULL);
	free(entries.items);
}
