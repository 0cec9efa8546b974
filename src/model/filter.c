#include "model/filter.h"

#include <fnmatch.h>

#define EARLIEST_UNIX_TIME (1000000000 * NS_PER_SEC)

static bool is_among(u32 id, const u32 *ids, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (ids[i] == id)
			return true;
	}
	return !count;
}

/* A name may itself hold commas and wildcards, so it is first compared whole. */
static bool matches_list(const char *name, const char *list)
{
	if (streq(name, list))
		return true;

	AUTO_FREE char *copy = xstrdup(list);

	for (char *rest = copy; rest;) {
		if (!fnmatch(strsep(&rest, ","), name, 0))
			return true;
	}
	return false;
}

static bool matches(const char *name, const struct patterns *patterns)
{
	array_for_each(list, &patterns->all) {
		if (matches_list(name, *list))
			return true;
	}
	return !patterns->all.count;
}

static bool is_in_range(struct filter *filter, u64 time)
{
	u64 from = filter->options->from, to = filter->options->to;

	filter->first_time = filter->first_time ?: time;
	return (!from || time >= from + (from < EARLIEST_UNIX_TIME ? filter->first_time : 0)) &&
	       (!to || time < to + (to < EARLIEST_UNIX_TIME ? filter->first_time : 0));
}

static void filter_sample(struct sink *sink, const struct sample *sample)
{
	struct filter *filter = (struct filter *)sink;
	const struct filter_options *options = filter->options;

	filter->seen++;
	if (!is_in_range(filter, sample->time) ||
	    !is_among(sample->pid, options->pids, options->pid_count) ||
	    !is_among(sample->tid, options->tids, options->tid_count) ||
	    !matches(sample->comm, &options->comms) ||
	    !matches(sample->event->name, &options->events))
		return;
	filter->passed++;
	grouping_drop_keys_of(&filter->missing, sample);
	filter->next->sample(filter->next, sample);
	sink->is_closed = filter->next->is_closed;
}

/* A loss belongs to no thread, so it is kept whichever are chosen. */
static void filter_loss(struct sink *sink, const struct loss *loss)
{
	struct filter *filter = (struct filter *)sink;

	if (!is_in_range(filter, loss->time) ||
	    !matches(loss->event->name, &filter->options->events))
		return;
	filter->lost += loss->count;
	filter->next->loss(filter->next, loss);
}

bool filter_range_is_empty(const struct filter_options *options)
{
	bool is_comparable =
		(options->from < EARLIEST_UNIX_TIME) == (options->to < EARLIEST_UNIX_TIME);

	return options->to && is_comparable && options->to <= options->from;
}

void filter_init(struct filter *filter, const struct filter_options *options, struct sink *next)
{
	*filter = (struct filter){ .sink = { filter_sample, filter_loss },
				   .next = next,
				   .options = options,
				   .missing = options->by };
}
