#include "event/plan.h"

#include "bpf/records.h"
#include "event/clock.h"
#include "event/own.h"

#define INTEL_LOAD_LATENCY 0x01cd
#define AUXILIARY_EVENT "mem-loads-aux"

const struct encoding *plan_encoding(const struct event *event, u32 cpu)
{
	for (const struct encoding *each = event->encodings;
	     each < event->encodings + event->encoding_count; each++) {
		if (!each->pmu || !each->pmu->has_own_cpus || cpus_has(&each->pmu->cpus, cpu))
			return each;
	}
	return NULL;
}

u32 plan_uncovered_cpus(const struct event *event, const struct cpus *cpus)
{
	u32 count = 0;

	for (u32 cpu = 0, end = cpus_end(cpus); cpu < end; cpu++)
		count += cpus_has(cpus, cpu) && !plan_encoding(event, cpu);
	return count;
}

static u32 group_end(const struct event_list *list, u32 first)
{
	u32 end = first;

	while (end < list->events.count && list->events.items[end].group == first)
		end++;
	return end;
}

bool plan_group_has_hardware(const struct event_list *list, u32 first)
{
	for (u32 i = first, end = group_end(list, first); i < end; i++) {
		if (list->events.items[i].kind == &hardware_kind)
			return true;
	}
	return false;
}

/* The first opening of a group leads it. `*leader` starts as NO_LEADER. */
static void add_opening(struct plan *plan, struct opening opening, int *leader)
{
	opening.leader = *leader;
	opening.attr.size = sizeof(opening.attr);
	opening.attr.disabled = *leader == NO_LEADER;
	/* A group is pinned whole, through its leader. */
	if (*leader != NO_LEADER) {
		plan->openings.items[*leader].attr.pinned |= opening.attr.pinned;
		opening.attr.pinned = 0;
	}
	/* Events that share a group or a perf ring must share a clock. */
	opening.attr.use_clockid = 1;
	opening.attr.clockid = CLOCK_MONOTONIC;
	if (*leader == NO_LEADER)
		*leader = (int)plan->openings.count;
	array_push(&plan->openings, opening);
}

/* Sapphire Rapids and its kin give a load's data source only behind this event. */
static void add_auxiliary(struct plan *plan, const struct event_list *list, u32 first, u32 cpu,
			  int *leader)
{
	for (u32 i = first, end = group_end(list, first); i < end; i++) {
		const struct encoding *encoding = plan_encoding(&list->events.items[i], cpu);
		struct opening opening = { .role = OPEN_AUXILIARY, .event = first };

		if (encoding && encoding->pmu &&
		    encoding->attr.sample_type & PERF_SAMPLE_DATA_SRC &&
		    (encoding->attr.config & 0xffff) == INTEL_LOAD_LATENCY &&
		    pmu_has_event(encoding->pmu, AUXILIARY_EVENT) &&
		    !pmu_encode(encoding->pmu, AUXILIARY_EVENT, &opening.attr)) {
			opening.attr.exclude_guest = encoding->attr.exclude_guest;
			add_opening(plan, opening, leader);
			return;
		}
	}
}

static u64 split_cookie(u64 cookie, enum memory_op op, u32 event)
{
	u32 load = cookie & NO_EVENT, store = cookie >> 16 & NO_EVENT;

	return op == MEMORY_OP_LOAD ? SPLIT_COOKIE(event, store) : SPLIT_COOKIE(load, event);
}

/* A CPU runs one IBS event at a time, so loads and stores share an opening where they can. */
static bool share_ibs(struct plan *plan, enum memory_op op, u32 event)
{
	array_for_each(opening, &plan->openings) {
		if (opening->cookie & COOKIE_SPLIT &&
		    opening->cookie == split_cookie(opening->cookie, op, NO_EVENT)) {
			opening->cookie = split_cookie(opening->cookie, op, event);
			return true;
		}
	}
	return false;
}

/* Each stands alone, as a clock needs no counter and the starter is soon turned off. */
static void add_spread_clocks(struct plan *plan, const struct event *event, u32 index)
{
	struct opening opening = { .attr = event->encodings[0].attr,
				   .role = OPEN_STARTER,
				   .event = index,
				   .cookie = COOKIE_STARTER | index };
	u64 periods[SPREAD_CLOCKS];

	opening.attr.freq = 0;
	opening.attr.sample_period = clocks_period(event);
	add_opening(plan, opening, &(int){ NO_LEADER });
	clocks_draw_periods(event, periods);
	opening.role = OPEN_EVENT;
	opening.cookie = COOKIE_SPREAD | index;
	for (int i = 0; i < SPREAD_CLOCKS; i++) {
		opening.attr.sample_period = periods[i];
		add_opening(plan, opening, &(int){ NO_LEADER });
	}
}

static void add_event(struct plan *plan, const struct event_list *list, u32 index, u32 cpu,
		      int *leader)
{
	const struct event *event = &list->events.items[index];
	const struct encoding *encoding = plan_encoding(event, cpu);
	u64 cookie = index;

	if (!encoding || (!event_is_per_cpu(event) && !list->options.counting) ||
	    own_slot(list, index) != NO_OWN_SLOT)
		return;
	if (clocks_are_spread(event) && !list->options.counting) {
		add_spread_clocks(plan, event, index);
		return;
	}
	if (event->memory_source == MEMORY_SOURCE_IBS && event->memory_op) {
		if (share_ibs(plan, event->memory_op, index))
			return;
		cookie = split_cookie(SPLIT_COOKIE(NO_EVENT, NO_EVENT), event->memory_op, index);
	}
	add_opening(plan,
		    (struct opening){ .attr = encoding->attr, .event = index, .cookie = cookie },
		    leader);
}

void plan_cpu(struct plan *plan, const struct event_list *list, u32 cpu)
{
	const struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE,
					       .config = PERF_COUNT_SW_CPU_CLOCK };

	plan->openings.count = 0;
	for (u32 first = 0, end; first < list->events.count; first = end) {
		int leader = NO_LEADER;

		end = group_end(list, first);
		add_auxiliary(plan, list, first, cpu, &leader);
		for (u32 i = first; i < end; i++)
			add_event(plan, list, i, cpu, &leader);
		if (list->options.counting && leader != NO_LEADER &&
		    plan_group_has_hardware(list, first))
			add_opening(plan,
				    (struct opening){ .attr = clock,
						      .role = OPEN_GROUP_CLOCK,
						      .event = first },
				    &leader);
	}
}
