#include "model/recent.h"

/* Threads and processes come and go, so the labels are started afresh beyond this many. */
#define MAX_LABELS 200000
#define FORGOTTEN_BELOW 0.01

struct recent_entry {
	u32 ranking, tid, state, labels[VIEW_COUNT];
	double weight, samples;
};

static u32 key_set_of(struct recent *recent, const struct sample *sample)
{
	struct labels *labels = &recent->labels;
	u32 set[MAX_GROUPING_KEYS];

	for (size_t i = 0; i < recent->by->count; i++)
		set[i] = label_of_group(labels, group_of(labels, &recent->by->keys[i], sample,
							 &sample->leaf, &sample->datum));
	return pool_add(&recent->key_sets, set, recent->by->count * sizeof(*set));
}

static void add_sample(struct sink *sink, const struct sample *sample)
{
	struct recent *recent = (struct recent *)sink;
	struct labels *labels = &recent->labels;
	struct recent_entry wanted = { .ranking = recent_ranking_of(sample->event),
				       .tid = sample->tid };

	wanted.state = label_of_state(labels, sample);
	if (sample->event->is_call)
		wanted.labels[VIEW_FUNCTIONS] =
			label_of_text(labels, LABEL_GROUP, sample->event->name);
	else
		wanted.labels[VIEW_FUNCTIONS] =
			label_of_frame(labels, FRAME_FUNCTION, &sample->leaf);
	wanted.labels[VIEW_THREADS] = label_of_thread(labels, sample);
	wanted.labels[VIEW_FILES] = label_of_frame(labels, FRAME_DSO, &sample->leaf);
	wanted.labels[VIEW_NAMES] = label_of_text(labels, LABEL_GROUP, sample->comm);
	if (recent->by->count)
		wanted.labels[VIEW_KEYS] = key_set_of(recent, sample);

	u64 key = hash_bytes(&wanted, offsetof(struct recent_entry, labels) + sizeof(wanted.labels),
			     0);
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

void recent_init(struct recent *recent, const struct grouping *by)
{
	*recent = (struct recent){ .sink = { .sample = add_sample, .loss = add_loss }, .by = by };
	labels_init(&recent->labels);
}

void recent_deinit(struct recent *recent)
{
	table_clear(&recent->entries, free);
	labels_deinit(&recent->labels);
	pool_clear(&recent->key_sets);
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
	if (recent->labels.all.all.count + recent->key_sets.all.count > MAX_LABELS) {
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

	return COMPARE(b->weight, a->weight)	   ?:
		       COMPARE(a->label, b->label) ?:
						     COMPARE(a->state, b->state);
}

void recent_rank(const struct recent *recent, u32 ranking, u32 tid, enum recent_view view,
		 struct recent_rows *rows)
{
	enum recent_view detail = view == VIEW_FUNCTIONS ? VIEW_FILES : VIEW_FUNCTIONS;
	ARRAY(struct recent_row) entries = {};
	struct table row_by_label = {};

	rows->all.count = 0;
	rows->total = 0;
	table_for_each(slot, &recent->entries) {
		const struct recent_entry *entry = slot->value;

		if (entry->ranking == ranking && (tid == ANY_THREAD || entry->tid == tid))
			array_push(&entries, (struct recent_row){ .label = entry->labels[view],
								  .detail = entry->labels[detail],
								  .state = entry->state,
								  .tid = entry->tid,
								  .weight = entry->weight,
								  .samples = entry->samples });
	}
	/* A row takes its detail from its first entry, which is the heaviest. */
	array_sort(&entries, heaviest_first);
	array_for_each(entry, &entries) {
		u64 key = (u64)entry->state << 32 | entry->label;
		uintptr_t row = (uintptr_t)table_get(&row_by_label, key);

		rows->total += entry->weight;
		if (row) {
			rows->all.items[row - 1].weight += entry->weight;
			rows->all.items[row - 1].samples += entry->samples;
		} else {
			array_push(&rows->all, *entry);
			table_put(&row_by_label, key, (void *)rows->all.count);
		}
	}
	array_sort(&rows->all, heaviest_first);
	table_clear(&row_by_label, NULL);
	free(entries.items);
}

const char *recent_name(const struct recent *recent, enum recent_view view,
			const struct recent_row *row, size_t column)
{
	if (view != VIEW_KEYS)
		return label_name(&recent->labels, row->label);

	const u32 *set = pool_get(&recent->key_sets, row->label);

	return label_name(&recent->labels, set[column]);
}
