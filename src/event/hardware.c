/* Events of a PMU, and what each kind of PMU demands of them beyond their code. */
#include "base/log.h"
#include "event/names.h"

/* Level 3 is refused by IBS, and for some events by Intel's newer cores. */
#define HIGHEST_SURE_PRECISION 2
#define AMD_CYCLES 0x76
#define AMD_MICRO_OPS 0xc1

static bool is_core_event(struct pmus *pmus, const struct encoding *encoding)
{
	const struct pmu *cores[MAX_CORE_PMUS];
	size_t count = pmu_cores(pmus, cores);

	for (size_t i = 0; i < count; i++) {
		if (cores[i] == encoding->pmu)
			return true;
	}
	return false;
}

/* AMD's driver passes these on to IBS if they are precise. */
static bool can_go_to_ibs(struct pmus *pmus, const struct perf_event_attr *attr)
{
	bool is_cycles =
		attr->type == PERF_TYPE_HARDWARE && attr->config == PERF_COUNT_HW_CPU_CYCLES;
	bool is_raw = attr->type == PERF_TYPE_RAW &&
		      (attr->config == AMD_CYCLES || attr->config == AMD_MICRO_OPS);

	return (is_cycles || is_raw) && pmu_find(pmus, "ibs_op");
}

static void choose_precision(struct event_list *list, struct encoding *encoding,
			     const char *modifiers)
{
	struct perf_event_attr *attr = &encoding->attr;

	/* Only a sample has an ip to be precise about, and Intel's driver insists on that. */
	if (list->options.counting)
		attr->precise_ip = 0;
	else if (strchr(modifiers, 'P') && can_go_to_ibs(&list->pmus, attr))
		attr->precise_ip = HIGHEST_SURE_PRECISION;
	else if (strchr(modifiers, 'P') && encoding->pmu)
		attr->precise_ip = MIN(encoding->pmu->max_precise, HIGHEST_SURE_PRECISION);
}

/* IBS takes no exclude bits, so the mode is chosen by each sample's ip. */
static int fit_to_ibs(struct event *event, struct perf_event_attr *attr)
{
	if (attr->exclude_host)
		return log_error(
			"'%s' is sampled by IBS, which cannot single out guests: remove 'G'",
			event->name);
	event->is_on_ibs = true;
	event->skip_user = attr->exclude_user;
	event->skip_kernel = attr->exclude_kernel;
	attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = attr->exclude_guest = 0;
	return 0;
}

/* If every kind of core refuses the event, it is left whole, for the real opening to say why. */
static void drop_refused_encodings(const struct pmus *pmus, struct event *event)
{
	u32 kept = 0;

	for (u32 i = 0; i < event->encoding_count; i++) {
		struct perf_event_attr attr = event->encodings[i].attr;

		attr.precise_ip = 0;
		if (!pmu_refuses(pmus, event->encodings[i].pmu, attr))
			event->encodings[kept++] = event->encodings[i];
	}
	if (kept)
		event->encoding_count = kept;
}

static int settle(struct event_list *list, struct event *event, const char *modifiers)
{
	for (u32 i = 0; i < event->encoding_count; i++) {
		struct encoding *encoding = &event->encodings[i];
		struct perf_event_attr *attr = &encoding->attr;

		choose_precision(list, encoding, modifiers);
		/* A host whose guests are given the PMU takes either them or an event that counts
		 * them. */
		if (!strpbrk(modifiers, "GH") && is_core_event(&list->pmus, encoding))
			attr->exclude_guest = 1;

		bool is_on_ibs = (encoding->pmu && after_prefix(encoding->pmu->name, "ibs_")) ||
				 (attr->precise_ip && can_go_to_ibs(&list->pmus, attr));

		if (is_on_ibs && fit_to_ibs(event, attr))
			return -1;
	}
	if (event->encoding_count > 1 && !event->memory_source)
		drop_refused_encodings(&list->pmus, event);
	if (!list->options.counting)
		memory_detect(event);
	return 0;
}

static void describe(const struct event *event, u32 index UNUSED, const struct bpf_setup *setup)
{
	setup->settings->has_hardware = true;
	setup->state->flags |= FROM_NMI;
	if (!event->memory_source)
		return;
	setup->settings->hardware_memory = true;
	setup->state->min_latency = event->min_latency;
	if (event->memory_source == MEMORY_SOURCE_IBS)
		setup->state->flags |= IS_IBS;
	event_want_payload(setup, WANTS_DATA_SOURCE, offsetof(struct sample_payload, registers));
}

const struct event_kind hardware_kind = {
	.parse = generic_parse,
	.settle = settle,
	.for_each = generic_for_each,
	.attachment = ATTACH_ON_EACH_CPU,
	.rate = RATE_PERIODIC,
	.programs = { "on_sample" },
	.describe = describe,
};
