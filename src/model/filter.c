#include "model/filter.h"

#include "base/log.h"
#include "base/reach.h"
#include "model/spell.h"
#include "model/wait.h"

#define MAX_FIELD_NAMES 64

struct place_verdict {
	bool is_known, is_focused, is_ignored;
};

static void add_uses(struct key_uses *uses, const struct where *where)
{
	if (where->kind == WHERE_COMPARE) {
		array_push(&uses->all, (struct key_use){ .selector = &where->comparison.selector,
							 .position = where->comparison.position });
	} else {
		add_uses(uses, where->left);
		add_uses(uses, where->right);
	}
}

struct key_uses filter_key_uses(const struct filter_options *options)
{
	struct key_uses uses = {};

	if (options->where)
		add_uses(&uses, options->where);
	for (size_t i = 0; options->by && i < options->by->count; i++)
		array_push(&uses.all, (struct key_use){ .selector = &options->by->keys[i] });
	return uses;
}

static bool is_among(u32 id, const u32 *ids, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (ids[i] == id)
			return true;
	}
	return !count;
}

/* A name may itself hold commas, so it is first compared whole. */
static bool matches_list(const char *list, const char *name)
{
	if (streq(name, list))
		return true;

	AUTO_FREE char *copy = xstrdup(list);

	for (char *rest = copy; rest;) {
		if (wildcard_matches(strsep(&rest, ","), name))
			return true;
	}
	return false;
}

static bool is_listed(const char *name, const struct patterns *lists)
{
	array_for_each(list, &lists->all) {
		if (matches_list(*list, name))
			return true;
	}
	return !lists->all.count;
}

static bool matches_any(const char *name, const struct patterns *patterns)
{
	array_for_each(pattern, &patterns->all) {
		if (wildcard_matches(*pattern, name))
			return true;
	}
	return false;
}

static struct place_verdict judge_place(struct filter *filter, struct place *place)
{
	struct place_verdict *verdict = place_cache_note(&filter->places, place);
	struct buffer *name = &filter->scratch.text;

	if (!verdict->is_known) {
		name->length = 0;
		spell_function(name, place);
		verdict->is_known = true;
		verdict->is_focused = matches_any(buffer_text(name), &filter->options->focus);
		verdict->is_ignored = matches_any(buffer_text(name), &filter->options->ignore);
	}
	return *verdict;
}

static bool has_chosen_frames(struct filter *filter, const struct sample *sample)
{
	bool is_focused = !filter->options->focus.all.count;

	if (is_focused && !filter->options->ignore.all.count)
		return true;
	for (u32 i = 0; i <= sample->depth; i++) {
		const struct frame *frame = i ? &sample->stack[i - 1] : &sample->leaf;
		struct place_verdict verdict = judge_place(filter, frame->place);

		if (verdict.is_ignored)
			return false;
		is_focused |= verdict.is_focused;
	}
	return is_focused;
}

static bool is_in_range(struct filter *filter, u64 time)
{
	if (!filter->first_time && (time || !filter->to)) {
		filter->first_time = time;
		range_resolve(&filter->options->range, time, &filter->from, &filter->to);
	}
	return time >= filter->from && time < filter->to;
}

static bool is_chosen(struct filter *filter, const struct sample *sample)
{
	const struct filter_options *options = filter->options;

	return is_in_range(filter, sample_end(sample)) &&
	       is_among(sample->pid, options->pids, options->pid_count) &&
	       is_among(sample->tid, options->tids, options->tid_count) &&
	       is_listed(sample->comm, &options->comms) &&
	       is_listed(sample->event->name, &options->events) &&
	       (!options->where || where_holds(options->where, sample, &filter->scratch)) &&
	       has_chosen_frames(filter, sample);
}

static void look_for_keys(struct filter *filter, const struct sample *sample, bool has_passed)
{
	size_t kept = 0;

	array_for_each(use, &filter->missing.all) {
		if ((!has_passed && !use->position) ||
		    !selector_is_in(use->selector, sample, &filter->scratch.value))
			filter->missing.all.items[kept++] = *use;
	}
	filter->missing.all.count = kept;
	for (u32 i = 0; i < sample->field_count && filter->field_names.all.count < MAX_FIELD_NAMES;
	     i++)
		pool_add_text(&filter->field_names, sample->fields[i].name);
}

static void filter_sample(struct sink *sink, const struct sample *sample)
{
	struct filter *filter = (struct filter *)sink;
	bool has_passed = is_chosen(filter, sample);

	filter->seen += sample_multiplicity(sample);
	if (filter->missing.all.count)
		look_for_keys(filter, sample, has_passed);
	if (has_passed) {
		filter->passed += sample_multiplicity(sample);
		filter->next->sample(filter->next, sample);
		sink->is_closed = filter->next->is_closed;
		return;
	}
	*array_reach(&filter->dropped, sample->event->index) += sample_multiplicity(sample);
}

/* Nothing is known of a lost sample but its time and its event, so the other filters keep it. */
static void filter_loss(struct sink *sink, const struct loss *loss)
{
	struct filter *filter = (struct filter *)sink;

	if (!is_in_range(filter, loss->time) ||
	    !is_listed(loss->event->name, &filter->options->events))
		return;
	filter->lost += loss->count;
	filter->next->loss(filter->next, loss);
}

void filter_init(struct filter *filter, const struct filter_options *options, struct sink *next)
{
	*filter = (struct filter){ .sink = { .sample = filter_sample, .loss = filter_loss },
				   .next = next,
				   .options = options,
				   .missing = filter_key_uses(options) };
}

void filter_print_summary(const struct filter *filter)
{
	if (filter->passed < filter->seen)
		log_note("the filters kept %lu of the %lu samples", filter->passed, filter->seen);
}

void filter_deinit(struct filter *filter)
{
	free(filter->dropped.items);
	free(filter->missing.all.items);
	pool_clear(&filter->field_names);
	place_cache_clear(&filter->places);
	where_scratch_deinit(&filter->scratch);
}
