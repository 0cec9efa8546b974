#include "capture/budget.h"

#include "event/plan.h"

#define MIN_RING (256 * KIB)
#define MAX_TIMED_RING (8 * MIB)
#define MAX_RING (32 * MIB)
#define ALL_RINGS (256 * MIB)
#define MIN_SIDEBAND (64 * KIB)
#define MAX_SIDEBAND MIB
#define ALL_SIDEBANDS (32 * MIB)
/* The largest payload, the kernel stack, and the addresses of a frame-pointer walk. */
#define RECORD_OVERHEAD (32 * KIB)
#define TYPICAL_RECORD 256
#define TYPICAL_STACK (32 * KIB)
/* Standard streams, BPF programs and maps, and files that are open for a moment. */
#define FIXED_DESCRIPTORS 56

static u64 power_of_two_below(u64 value)
{
	return (u64)1 << (63 - __builtin_clzl(value | 1));
}

static u64 power_of_two_above(u64 value)
{
	return power_of_two_below(2 * value - 1);
}

/* A quarter of a second of one CPU's records if their rate is known, else the most allowed. */
static u64 wanted_ring(const struct event_list *list, const struct program_options *options)
{
	u64 record = options->stack_mode == STACKS_OFF ? TYPICAL_RECORD : TYPICAL_STACK, bytes = 0;

	record += options->queries ? sizeof(struct statement) : 0;
	if (list->options.counting)
		return MAX_RING / 8;
	array_for_each(event, &list->events) {
		u64 rate = event_is_per_cpu(event) ? event->frequency : 0;

		if (event->kind == &clock_kind && event->period)
			rate = NS_PER_SEC / event->period;
		bytes += rate ? MIN(rate * record / 4, MAX_TIMED_RING) : MAX_RING;
	}
	return power_of_two_above(bytes);
}

static u32 most_openings(const struct event_list *list, const struct cpus *online)
{
	struct plan plan = {};
	u32 most = 0;

	for (u32 cpu = 0, end = cpus_end(online); cpu < end; cpu++) {
		plan_cpu(&plan, list, cpu);
		most = MAX(most, plan.openings.count);
	}
	free(plan.openings.items);
	return most;
}

static u32 attached_once(const struct event_list *list)
{
	u32 count = 0;

	array_for_each(event, &list->events)
		count += event->kind->attachment == ATTACH_ONCE ? MAX(event->sites.count, 1) : 0;
	return count;
}

static u64 stack_room(const struct program_options *options)
{
	if (options->stack_mode != STACKS_COPY)
		return 0;
	return (u64)STACK_PAGE * (program_stack_pages(options) <= USUAL_STACK_PAGES ?
					  USUAL_STACK_PAGES :
					  MAX_STACK_PAGES);
}

struct budget budget_for(const struct event_list *list, const struct program_options *options,
			 const struct cpus *online, u64 requested_ring)
{
	u64 cpus = MAX(cpus_count(online), 1), stack = stack_room(options);
	struct budget budget = { .openings_per_cpu = most_openings(list, online),
				 .max_record = stack + RECORD_OVERHEAD };
	/* Room for a few of the largest records, whatever else is decided. */
	u64 least = power_of_two_above(MAX(MIN_RING, 3 * budget.max_record));

	budget.ring_size = requested_ring ? power_of_two_above(requested_ring) :
					    MIN(MIN(wanted_ring(list, options), MAX_RING),
						power_of_two_below(ALL_RINGS / cpus));
	budget.ring_size = MAX(budget.ring_size, least);
	budget.wake_bytes = MIN(budget.ring_size / 4, MIB);
	budget.sideband_size =
		MAX(MIN(power_of_two_below(ALL_SIDEBANDS / cpus), MAX_SIDEBAND), MIN_SIDEBAND);
	/* A ring, a sideband, and each event with its link. */
	budget.descriptors = FIXED_DESCRIPTORS + cpus * (2 + 2 * budget.openings_per_cpu) +
			     2 * (u64)attached_once(list);
	if (list->options.counting) {
		budget.sideband_size = 0;
		budget.ring_size = options->count_by_thread ? budget.ring_size : 0;
	}
	return budget;
}
