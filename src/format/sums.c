#include "format/sums.h"

#include "base/reach.h"
#include "model/wait.h"

void sums_init(struct sums *sums, const struct profile *profile, bool is_diff)
{
	const struct grouping *by = &profile->by;

	*sums = (struct sums){ .rows.width = by->count,
			       .next_rows.width = by->count + 1,
			       .next_functions.width = 1,
			       .goes_by_place = true,
			       .adds_state = !grouping_has_field(by, STATE_FIELD),
			       .goes_by_cacheline = grouping_has(by, "cacheline") };
	for (size_t i = 0; i < by->count && !is_diff; i++) {
		sums->wants_totals |= key_is_of_frame(by->keys[i].key);
		sums->goes_by_place &= by->keys[i].key->holder == IN_PLACE;
		sums->wants_next_runs |= by->keys[i].key->holder == IN_DATUM;
	}
}

/* A place's note, while every key is one of a place. */
struct place_row {
	u32 event_plus_one, state, row;
};

/* `key` is the sample's own. Only its groups that depend on the frame are changed. */
static u32 row_of_frame(struct sums *sums, struct profile *profile, const struct sample *sample,
			const struct frame *frame, struct row_key *key)
{
	struct place_row *known =
		sums->goes_by_place ? place_cache_note(&sums->places, frame->place) : NULL;

	if (known && known->event_plus_one == key->event + 1 && known->state == key->state)
		return known->row;
	for (size_t i = 0; i < profile->by.count; i++) {
		if (key_is_of_frame(profile->by.keys[i].key))
			key->groups[i] = group_of(&profile->labels, &profile->by.keys[i], sample,
						  frame, &sample->datum);
	}

	u32 row = rows_add(&sums->rows, key);

	if (known)
		*known = (struct place_row){ .event_plus_one = key->event + 1,
					     .state = key->state,
					     .row = row };
	return row;
}

static void add_totals(struct sums *sums, struct profile *profile, const struct sample *sample,
		       struct row_key *key)
{
	for (u32 i = 0; i <= sample->depth; i++) {
		const struct frame *frame = i ? &sample->stack[i - 1] : &sample->leaf;
		u32 row = row_of_frame(sums, profile, sample, frame, key);
		struct row_total *total = array_reach(&sums->totals, row);

		if (total->last_sample != sums->sample_count)
			total->weight += sample->period;
		total->last_sample = sums->sample_count;
	}
}

static void fill_groups(struct group *groups, struct profile *profile, const struct sample *sample,
			const struct datum *datum)
{
	for (size_t i = 0; i < profile->by.count; i++)
		groups[i] = group_of(&profile->labels, &profile->by.keys[i], sample, &sample->leaf,
				     datum);
}

static void add_next_run(struct sums *sums, struct profile *profile, const struct sample *sample)
{
	struct row_key key = { .event = sample->event->index };

	key.groups[0].label = label_of_frame(&profile->labels, FRAME_FUNCTION, &sample->leaf);
	fill_groups(key.groups + 1, profile, sample, &sample->next_datum);

	u32 row = rows_add(&sums->next_rows, &key),
	    function = rows_add(&sums->next_functions, &key);

	++*array_reach(&sums->next_runs, row);
	++*array_reach(&sums->next_function_runs, function);
}

void sums_add(struct sums *sums, struct profile *profile, const struct sample *sample)
{
	bool has_keys = !(sums->calls_go_by_event && sample->event->is_call);
	struct row_key key;

	sums->sample_count++;
	profile_count(profile, sample);
	key.event = sample->event->index;
	key.state = sums->adds_state ? label_of_state(&profile->labels, sample) : 0;
	if (has_keys)
		fill_groups(key.groups, profile, sample, &sample->datum);
	else
		memset(key.groups, 0, sums->rows.width * sizeof(*key.groups));

	u32 row = rows_add(&sums->rows, &key);

	if (event_has_lengths(sample->event))
		lengths_add(array_reach(&sums->lengths[profile->side], row), sample);
	if (profile->side == SIDE_BASE) {
		*array_reach(&sums->base, row) += sample->period;
		return;
	}

	struct row_sum *own = array_reach(&sums->own, row);
	struct access access =
		access_of(&profile->labels, sample, sums_show_sharing(sums, sample->event));

	accesses_add(&sums->accesses, row, *own, &access, sample->period);
	own->weight += sample->period;
	own->samples += sample_multiplicity(sample);
	if (access.level || access.latency)
		table_put(&sums->events_with_hardware, key.event, sums);
	if (access.member)
		table_put(&sums->events_with_members, key.event, sums);
	if (sample->depth && sums->wants_totals && has_keys)
		add_totals(sums, profile, sample, &key);
	if (sample->next_datum.address && sums->wants_next_runs)
		add_next_run(sums, profile, sample);
}

struct row_sum sums_own(const struct sums *sums, u32 row)
{
	return row < sums->own.count ? sums->own.items[row] : (struct row_sum){};
}

const struct lengths *sums_lengths(const struct sums *sums, enum side side, u32 row)
{
	static const struct lengths none;

	return row < sums->lengths[side].count ? &sums->lengths[side].items[row] : &none;
}

u64 sums_base(const struct sums *sums, u32 row)
{
	return row < sums->base.count ? sums->base.items[row] : 0;
}

u64 sums_total(const struct sums *sums, u32 row)
{
	return row < sums->totals.count ? sums->totals.items[row].weight : 0;
}

u64 sums_function_runs(struct sums *sums, u32 next_row)
{
	const struct row_key key = { .event = rows_event(&sums->next_rows, next_row),
				     .groups = { rows_group(&sums->next_rows, next_row, 0) } };

	return sums->next_function_runs.items[rows_add(&sums->next_functions, &key)];
}

void sums_deinit(struct sums *sums)
{
	rows_deinit(&sums->rows);
	rows_deinit(&sums->next_rows);
	rows_deinit(&sums->next_functions);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		array_for_each(lengths, &sums->lengths[side])
			lengths_deinit(lengths);
		free(sums->lengths[side].items);
	}
	free(sums->own.items);
	free(sums->base.items);
	free(sums->totals.items);
	free(sums->next_runs.items);
	free(sums->next_function_runs.items);
	place_cache_clear(&sums->places);
	accesses_deinit(&sums->accesses);
	table_clear(&sums->events_with_hardware, NULL);
	table_clear(&sums->events_with_members, NULL);
}
