/* The list of events, and the rate and attributes that each ends up with. */
#include "event/event.h"

#include "base/log.h"
#include "bpf/records.h"

#define DEFAULT_FREQUENCY 99
#define MEMORY_FREQUENCY 997
/* The kernel's timers fire no faster, whatever period they report. */
#define MIN_CLOCK_PERIOD_NS 10000
/* IBS's driver refuses other periods. */
#define IBS_PERIOD_STEP 16
#define MIN_IBS_PERIOD 144

struct event *event_append(struct event_list *list, const char *name, const struct event_kind *kind)
{
	u32 index = list->events.count;

	array_push(&list->events,
		   (struct event){ .name = xstrdup(name), .kind = kind, .group = index });
	return &list->events.items[index];
}

struct event *event_append_copy(struct event_list *list, const struct event *probe,
				const char *name, const char *function)
{
	struct event copy = *probe;

	copy.name = xstrdup(name);
	copy.group = function ? list->events.count : probe->group;
	copy.probe_file = probe->probe_file ? xstrdup(probe->probe_file) : NULL;
	copy.probe_function = xstrdup(function ?: probe->probe_function);
	copy.fields = (typeof(copy.fields)){};
	array_for_each(field, &probe->fields) {
		array_push(&copy.fields, *field);
		copy.fields.items[copy.fields.count - 1].name = xstrdup(field->name);
	}
	array_push(&list->events, copy);
	return &list->events.items[list->events.count - 1];
}

void event_list_drop_last(struct event_list *list)
{
	event_deinit(&list->events.items[--list->events.count]);
}

struct encoding *event_add_encoding(struct event *event, const struct pmu *pmu, u32 type,
				    u64 config)
{
	struct encoding *encoding = &event->encodings[event->encoding_count++];

	*encoding = (struct encoding){
		.attr = { .size = sizeof(encoding->attr), .type = type, .config = config },
		.pmu = pmu
	};
	return encoding;
}

void event_want_payload(const struct bpf_setup *setup, enum event_flags flags, u32 size)
{
	setup->state->flags |= flags;
	setup->settings->sample_payload_size = MAX(setup->settings->sample_payload_size, size);
}

static void choose_rate(struct event *event, const struct event_options *options)
{
	if (event->period || event->frequency)
		return;
	if (event->kind->rate == RATE_WEIGHTED || event->kind->rate == RATE_FIXED)
		event->period = 1;
	else if (event->kind->rate == RATE_THINNED)
		event->period = options->period ?: 1;
	else if (options->frequency && event->kind->rate == RATE_PERIODIC)
		event->frequency = options->frequency;
	else if (options->period)
		event->period = options->period;
	else if (event->kind->rate == RATE_PERIODIC)
		event->frequency = event->memory_op ? MEMORY_FREQUENCY : DEFAULT_FREQUENCY;
}

static int check_rate(struct event *event, const struct event_options *options)
{
	if (event->kind->rate == RATE_FIXED && event->period != 1)
		return log_error(
			"'%s' times every call: use --where 'period>1ms' to keep the slow ones",
			event->name);
	if (event->frequency && !event_is_per_cpu(event) && event->kind->rate != RATE_WEIGHTED)
		return log_error("'%s' has no frequency: use period=N to keep every Nth occurrence",
				 event->name);
	if (event->kind->rate == RATE_WEIGHTED && event->period > 1)
		return log_error(
			"'%s' has no period: use freq=N to sample it, or --min-block to drop short waits",
			event->name);
	if (event->kind == &clock_kind && event->period && event->period < MIN_CLOCK_PERIOD_NS)
		return log_error(
			"a period of %lu is too short for '%s', which counts nanoseconds: give at least %d, or a rate with -F",
			event->period, event->name, MIN_CLOCK_PERIOD_NS);

	u64 limit = MIN(options->max_frequency ?: UINT64_MAX, NS_PER_SEC / MIN_CLOCK_PERIOD_NS);

	if (event->frequency > limit && event_is_per_cpu(event)) {
		log_note(
			"sampling '%s' at %lu Hz, the most that kernel.perf_event_max_sample_rate allows",
			event->name, limit);
		event->frequency = limit;
	}
	return 0;
}

static void set_sampling(struct perf_event_attr *attr, const struct event *event, bool stacks)
{
	attr->freq = event->frequency != 0;
	attr->sample_period = event->frequency ?: event->period;
	if (event_is_thinned(event))
		attr->sample_period = 1;
	if (event->is_on_ibs && event->period)
		attr->sample_period =
			MAX(event->period - event->period % IBS_PERIOD_STEP, MIN_IBS_PERIOD);
	/* Lets a record that bypassed BPF be told from the other events' in a shared perf ring. */
	attr->sample_type = event->kind == &hardware_kind ? PERF_SAMPLE_IDENTIFIER : 0;
	if (event->has_address && event->kind != &clock_kind)
		attr->sample_type |= PERF_SAMPLE_ADDR;
	if (event->kind == &hardware_kind && event->memory_source)
		attr->sample_type |= PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT;
	/* Without this, a precise event refuses a program that takes stacks. */
	if (stacks && (attr->precise_ip || event->memory_source == MEMORY_SOURCE_IBS))
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	/* This turns off large PEBS, whose batches bypass BPF. */
	attr->wakeup_events = 1;
	/* To count the ticks that are skipped, BPF must see all the others. */
	attr->exclude_idle = event->kind == &clock_kind && !event->counts_skipped;
}

static bool has_blocking_event(const struct event_list *list)
{
	array_for_each(event, &list->events) {
		if (event->kind->blocks_samples)
			return true;
	}
	return false;
}

/* Whether the event's count tells how many samples were due. */
static bool has_known_ticks(const struct event *event)
{
	const struct perf_event_attr *attr = &event->encodings[0].attr;

	if (event->kind == &clock_kind)
		return !attr->exclude_user && !attr->exclude_kernel;
	return event->kind == &hardware_kind && event->period && !event->memory_source &&
	       !attr->precise_ip;
}

int event_list_check_count(const struct event_list *list)
{
	if (list->events.count <= MAX_EVENTS)
		return 0;
	return log_error("%zu events are too many: the limit is %d", list->events.count,
			 MAX_EVENTS);
}

int event_list_finish(struct event_list *list)
{
	if (event_list_check_count(list))
		return -1;
	if (list->options.counting)
		return 0;

	bool can_skip = has_blocking_event(list);

	array_for_each(event, &list->events) {
		choose_rate(event, &list->options);
		if (check_rate(event, &list->options))
			return -1;
		event->counts_skipped = can_skip && has_known_ticks(event);
		for (u32 i = 0; event_is_per_cpu(event) && i < event->encoding_count; i++)
			set_sampling(&event->encodings[i].attr, event, list->options.stacks);
	}
	return 0;
}

bool event_list_has_kind(const struct event_list *list, const struct event_kind *kind)
{
	array_for_each(event, &list->events) {
		if (event->kind == kind)
			return true;
	}
	return false;
}

bool event_list_has_addresses(const struct event_list *list)
{
	array_for_each(event, &list->events) {
		if (event->has_address)
			return !list->options.counting;
	}
	return false;
}

bool event_list_has_allocations(const struct event_list *list)
{
	return event_list_has_kind(list, &alloc_kind) || event_list_has_kind(list, &leaks_kind);
}

bool event_list_has_calls(const struct event_list *list)
{
	array_for_each(event, &list->events) {
		if (event->kind->is_call)
			return true;
	}
	return false;
}

void event_deinit(struct event *event)
{
	array_for_each(field, &event->fields)
		free(field->name);
	free(event->fields.items);
	free(event->sites.items);
	free(event->name);
	free(event->probe_file);
	free(event->probe_function);
}

void event_list_deinit(struct event_list *list)
{
	array_for_each(event, &list->events)
		event_deinit(event);
	free(list->events.items);
	pmus_deinit(&list->pmus);
}
