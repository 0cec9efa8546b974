/* The kernel's software counters: faults, context switches and migrations. */
#include "event/names.h"

static const struct builtin counters[] = {
	{ "page-faults", "faults", PERF_COUNT_SW_PAGE_FAULTS },
	{ "minor-faults", NULL, PERF_COUNT_SW_PAGE_FAULTS_MIN },
	{ "major-faults", NULL, PERF_COUNT_SW_PAGE_FAULTS_MAJ },
	{ "context-switches", "cs", PERF_COUNT_SW_CONTEXT_SWITCHES },
	{ "cpu-migrations", "migrations", PERF_COUNT_SW_CPU_MIGRATIONS },
	{ "alignment-faults", NULL, PERF_COUNT_SW_ALIGNMENT_FAULTS },
	{ "emulation-faults", NULL, PERF_COUNT_SW_EMULATION_FAULTS },
	{},
};

static enum match parse(struct event_list *list, const char *label, const char *name)
{
	const struct builtin *counter = builtin_find(counters, name);

	if (!counter)
		return MATCH_NOT_MINE;

	struct event *event = event_append(list, label, &software_kind);

	event_add_encoding(event, NULL, PERF_TYPE_SOFTWARE, counter->config);
	event->has_address = has_suffix(counter->name, "-faults");
	return MATCH_FOUND;
}

static void for_each(struct event_list *list UNUSED, name_visitor *visit, void *context)
{
	builtin_for_each(counters, "software", visit, context);
}

static void describe(const struct event *event, u32 index UNUSED, const struct bpf_setup *setup)
{
	if (event->has_address)
		event_want_payload(setup, WANTS_ADDRESS,
				   offsetof(struct sample_payload, data_source));
}

const struct event_kind software_kind = {
	.parse = parse,
	.for_each = for_each,
	.attachment = ATTACH_ON_EACH_CPU,
	.rate = RATE_THINNED,
	.programs = { "on_sample" },
	.describe = describe,
	.blocks_samples = true,
};
