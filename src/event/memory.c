/* mem_loads and mem_stores: Intel PEBS, AMD IBS, or the timer where there is neither. */
#include "base/log.h"
#include "base/parse.h"
#include "event/names.h"

/* Level 3 needs counter 0, which loads may not use on Sapphire Rapids and later. */
#define PEBS_PRECISION 2
#define TRIAL_PERIOD 1000000

/* Few CPUs have both of these vendor names, yet people write them for every CPU. */
#define VENDOR_LOADS "MEM_TRANS_RETIRED:LOAD_LATENCY"
#define VENDOR_STORES "MEM_UOPS_RETIRED:ALL_STORES"

/* The timer method decodes x86 instructions. */
#ifdef __x86_64__
#define LAST_RESORT MEMORY_SOURCE_TIMER
#else
#define LAST_RESORT MEMORY_SOURCE_NONE
#endif

struct request {
	enum memory_op op;
	enum memory_choice choice;
	u64 min_latency;
};

/* A hybrid CPU lists its memory events even when the hypervisor has taken PEBS away. */
static bool has_pebs(const struct pmu *pmu)
{
	return pmu_has_event(pmu, "mem-loads") && pmu->max_precise > 0;
}

/* KVM can show PEBS to a guest, but with no load event, and with no address for a store. */
static bool refuses_loads(const struct pmus *pmus, const struct pmu *pmu)
{
	struct perf_event_attr attr = { .sample_period = TRIAL_PERIOD,
					.precise_ip = MIN(PEBS_PRECISION, pmu->max_precise),
					.exclude_guest = 1 };

	return pmus->try_open && !pmu_encode(pmu, "mem-loads", &attr) &&
	       pmu_refuses(pmus, pmu, attr);
}

enum memory_source memory_best_source(struct event_list *list)
{
	const struct pmu *cores[MAX_CORE_PMUS];

	if (pmu_cores(&list->pmus, cores) && has_pebs(cores[0]) &&
	    !refuses_loads(&list->pmus, cores[0]))
		return MEMORY_SOURCE_PEBS;
	return pmu_find(&list->pmus, "ibs_op") ? MEMORY_SOURCE_IBS : LAST_RESORT;
}

static int encode_pebs(struct event_list *list, struct event *event, u64 min_latency)
{
	const struct pmu *cores[MAX_CORE_PMUS];
	size_t count = pmu_cores(&list->pmus, cores);
	bool is_load = event->memory_op == MEMORY_OP_LOAD;
	AUTO_FREE char *terms = is_load && min_latency ?
					xasprintf("mem-loads,ldlat=%lu", min_latency) :
					xstrdup(is_load ? "mem-loads" : "mem-stores");

	for (size_t i = 0; i < count; i++) {
		if (has_pebs(cores[i]) &&
		    pmu_encode(cores[i], terms, &event_add_encoding(event, cores[i], 0, 0)->attr))
			return -1;
	}
	return 0;
}

static int encode_ibs(struct event_list *list, struct event *event, u64 min_latency)
{
	const struct pmu *ibs = pmu_find(&list->pmus, "ibs_op");

	/*
	 * IBS has a latency only for loads that miss L1, so a threshold below an L1 hit's means
	 * "all".
	 */
	if (event->memory_op == MEMORY_OP_LOAD && min_latency > 4)
		event->min_latency = min_latency;
	/* Counting micro-ops and not cycles draws accesses by count, as PEBS does. */
	return pmu_encode(ibs, pmu_has_term(ibs, "cnt_ctl") ? "cnt_ctl=1" : "",
			  &event_add_encoding(event, ibs, 0, 0)->attr);
}

static int add_memory_event(struct event_list *list, const char *label,
			    const struct request *request)
{
	enum memory_source source =
		request->choice == MEMORY_TIMER ? LAST_RESORT : memory_best_source(list);
	bool on_timer = source == MEMORY_SOURCE_TIMER;

	if (list->options.counting)
		return log_error(
			"'%s' cannot be counted: sample it, or count L1-dcache-loads and L1-dcache-stores",
			label);
	if (!source)
		return event_unavailable(
			list,
			"'%s' needs an x86-64 machine: Arm's SPE cannot feed BPF; 'page-faults' gives data addresses here",
			label);
	if (on_timer && request->choice == MEMORY_HARDWARE)
		return event_unavailable(
			list,
			"'%s' needs Intel PEBS or AMD IBS, which this machine lacks, as most virtual machines do: use -e mem_%ss --mem-source auto to sample on the timer",
			label, memory_op_names[request->op]);
	if (request->min_latency > UINT16_MAX)
		return log_error("a load latency of %lu cycles is too large: the limit is %d",
				 request->min_latency, UINT16_MAX);

	struct event *event = event_append(list, label, on_timer ? &clock_kind : &hardware_kind);

	event->memory_source = source;
	event->memory_op = request->op;
	event->has_address = true;
	if (source == MEMORY_SOURCE_PEBS)
		return encode_pebs(list, event, request->min_latency);
	if (source == MEMORY_SOURCE_IBS)
		return encode_ibs(list, event, request->min_latency);
	event_add_encoding(event, NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
	return 0;
}

static bool is_vendor_loads(const char *name, u64 *min_latency)
{
	const char *rest = vendor_after_prefix(name, VENDOR_LOADS);

	if (!rest)
		return false;

	/* libpfm4's way to give the threshold, and then Intel's. */
	const char *latency =
		vendor_after_prefix(rest, ":ldlat=") ?: vendor_after_prefix(rest, "_GT_");

	return latency ? parse_u64(latency, min_latency) : !*rest;
}

static enum match parse(struct event_list *list, const char *label, const char *name)
{
	struct request request = { MEMORY_OP_LOAD, list->options.memory_choice,
				   list->options.min_latency };
	const char *after_stores = vendor_after_prefix(name, VENDOR_STORES);
	bool vendor_stores = after_stores && !*after_stores;

	if (vendor_stores || builtin_name_is(name, "mem_stores"))
		request.op = MEMORY_OP_STORE;
	if (!list->options.counting &&
	    (vendor_stores || is_vendor_loads(name, &request.min_latency)))
		request.choice = MEMORY_HARDWARE;
	else if (!builtin_name_is(name, "mem_loads") && !builtin_name_is(name, "mem_stores"))
		return MATCH_NOT_MINE;
	return add_memory_event(list, label, &request);
}

/* Intel's load-latency event, and the events for retired memory instructions. */
static bool gives_pebs_address(const struct encoding *encoding)
{
	u8 code = encoding->attr.config;

	return encoding->pmu && encoding->attr.type == encoding->pmu->type &&
	       (code == 0xcd || (code >= 0xd0 && code <= 0xd4)) && has_pebs(encoding->pmu);
}

void memory_detect(struct event *event)
{
	for (struct encoding *each = event->encodings;
	     each < event->encodings + event->encoding_count; each++) {
		if (each->pmu && streq(each->pmu->name, "ibs_op")) {
			event->memory_source = MEMORY_SOURCE_IBS;
			each->attr.precise_ip = 0;
		} else if (gives_pebs_address(each)) {
			event->memory_source = MEMORY_SOURCE_PEBS;
			each->attr.precise_ip = each->attr.precise_ip ?:
							MIN(PEBS_PRECISION, each->pmu->max_precise);
		}
	}
	event->has_address = event->memory_source != MEMORY_SOURCE_NONE;
}

static void for_each(struct event_list *list, name_visitor *visit, void *context)
{
	enum memory_source source = memory_best_source(list);

	if (!source)
		return;

	AUTO_FREE char *description = xasprintf("memory (%s)", memory_source_names[source]);

	visit(context, "mem_loads", description);
	visit(context, "mem_stores", description);
}

/* These are only names, for events of other kinds. */
const struct event_kind memory_names = { .parse = parse, .for_each = for_each };
