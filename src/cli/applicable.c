#include "cli/applicable.h"

#include "base/log.h"
#include "cli/missing.h"

#define MAX_CLOCK_HZ 100000

typedef bool event_test(const struct event *event, const struct event_options *options);

/* An event that has a rate of its own keeps it, and a rate that is too high is lowered. */
static bool takes_frequency(const struct event *event, const struct event_options *options)
{
	u64 limit = MIN(options->max_frequency ?: MAX_CLOCK_HZ, MAX_CLOCK_HZ);

	return event->kind->rate == RATE_PERIODIC &&
	       event->frequency >= MIN(options->frequency, limit) &&
	       event->frequency <= options->frequency;
}

static bool takes_period(const struct event *event, const struct event_options *options)
{
	return event->kind->rate != RATE_WEIGHTED && event->kind->rate != RATE_FIXED &&
	       !event->frequency && event->period == options->period;
}

static bool is_off_cpu(const struct event *event, const struct event_options *options UNUSED)
{
	return event->kind == &off_cpu_kind;
}

/* The vendors' names for loads and stores always mean hardware. */
static bool takes_source(const struct event *event, const struct event_options *options)
{
	return event->memory_op && (options->memory_choice != MEMORY_TIMER ||
				    event->memory_source == MEMORY_SOURCE_TIMER);
}

static bool takes_latency(const struct event *event, const struct event_options *options UNUSED)
{
	return event->memory_op == MEMORY_OP_LOAD && event->memory_source != MEMORY_SOURCE_TIMER &&
	       !strstr(event->name, "ldlat=");
}

static bool is_memory(const struct event *event, const struct event_options *options UNUSED)
{
	return event->memory_source;
}

static bool has_address(const struct event *event, const struct event_options *options UNUSED)
{
	return event->has_address;
}

static const struct need {
	const char *option;
	event_test *is_met_by;
	const char *refusal;
} needs[] = {
	{ "freq", takes_frequency,
	  "-F applies to none of these events: it sets clocks and hardware events that have no rate of their own; for others use -c, or off-cpu/freq=N/" },
	{ "period", takes_period,
	  "-c applies to none of these events: it does not set off-cpu, a call, an event with a rate of its own, or one that -F sets" },
	{ "min-block", is_off_cpu, "--min-block applies only to off-cpu: add -e off-cpu" },
	{ "wakers", is_off_cpu, "--wakers applies only to off-cpu: add -e off-cpu" },
	{ "types", is_memory,
	  "--types applies only to mem_loads and mem_stores: add -e mem_loads" },
	{ "sites", has_address,
	  "--sites applies only to events that have data addresses: add -e mem_loads" },
	{ "mem-source", takes_source,
	  "--mem-source applies only to mem_loads and mem_stores: add -e mem_loads" },
	{ "ldlat", takes_latency,
	  "--ldlat applies only to mem_loads on PEBS or IBS, since the timer knows no latency: see 'tgprof list mem_'" },
};

static bool any_event(const struct event_list *list, event_test *test)
{
	array_for_each(event, &list->events) {
		if (test(event, &list->options))
			return true;
	}
	return false;
}

static int check_event(const struct event *event, bool counting)
{
	if (counting && (event->period || event->frequency))
		return log_error("'%s' has a rate, but 'tgprof stat' counts every event: remove it",
				 event->name);
	if (!counting && streq(event->name, "lost"))
		return log_error(
			"an event cannot be named 'lost', which marks a loss in the output");
	return 0;
}

static bool can_have(const struct event *event, enum key_need need)
{
	switch (need) {
	case NEEDS_WAKERS:
		return event->kind == &off_cpu_kind;
	case NEEDS_SITES:
	case NEEDS_ADDRESS:
		return event->has_address;
	case NEEDS_TYPES:
	case NEEDS_MEMORY_EVENT:
		return event->memory_source;
	case NEEDS_MEMORY_HARDWARE:
		return event->memory_source && event->memory_source != MEMORY_SOURCE_TIMER;
	case NEEDS_MEMORY_TIMER:
		return event->memory_source == MEMORY_SOURCE_TIMER;
	default:
		return true;
	}
}

static bool any_can_have(const struct event_list *list, const struct pool *fields,
			 const struct selector *selector)
{
	const char *field = selector_field(selector);

	if (selector->key->need == NEEDS_FIELD)
		return pool_find(fields, field, strlen(field));
	array_for_each(event, &list->events) {
		if (can_have(event, selector->key->need))
			return true;
	}
	return false;
}

static int check_keys(const struct event_list *list, const struct options *options)
{
	struct key_uses uses = filter_key_uses(&options->filter);
	struct pool fields = {};
	int result = 0;

	for (size_t i = 0; uses.all.count && i < list->events.count; i++) {
		array_for_each(field, &list->events.items[i].fields)
			pool_add_text(&fields, field->name);
	}
	array_for_each(use, &uses.all) {
		if (!result && !any_can_have(list, &fields, use->selector)) {
			report_missing_key(use, "of these events", &fields);
			result = -1;
		}
	}
	free(uses.all.items);
	pool_clear(&fields);
	return result;
}

static int check(const struct event_list *list, const struct options *options)
{
	for (const struct need *need = needs; need < needs + ARRAY_SIZE(needs); need++) {
		if (options_has(options, need->option) && !any_event(list, need->is_met_by))
			return log_error("%s", need->refusal);
	}
	if (options->command == COMMAND_TOP && event_list_has_kind(list, &leaks_kind))
		return log_error(
			"'tgprof top' cannot show leaks, which are known only at the end: use 'tgprof -e leaks -d 60 --format table'");
	if (!list->options.counting && check_keys(list, options))
		return -1;
	array_for_each(event, &list->events) {
		if (check_event(event, list->options.counting))
			return -1;
	}
	return 0;
}

int prepare_applicable_run(struct run *run, const struct options *options)
{
	int status = run_prepare(run, &options->run);

	if (status)
		return status;
	return check(&run->events, options) ? STATUS_BAD_USAGE : STATUS_OK;
}
