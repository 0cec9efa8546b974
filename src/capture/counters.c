#include "capture/counters.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/log.h"
#include "event/own.h"

static size_t mapped_size(const struct counters *counters)
{
	return counters->sources->cpu_count * sizeof(struct cpu_counts);
}

int counters_init(struct counters *counters, struct sources *sources, u32 slots_per_cpu)
{
	*counters = (struct counters){ sources, slots_per_cpu, NULL,
				       xcalloc(sources->events->events.count, sizeof(bool)) };

	void *memory = mmap(NULL, mapped_size(counters), PROT_READ, MAP_SHARED,
			    program_cpu_counts_fd(sources->program), 0);

	if (memory == MAP_FAILED)
		return log_error("cannot map the counts: %s", strerror(errno));
	counters->by_cpu = memory;
	return 0;
}

void counters_deinit(struct counters *counters)
{
	if (counters->by_cpu)
		munmap((void *)counters->by_cpu, mapped_size(counters));
	free(counters->was_shared);
}

int counters_connect(struct counters *counters, u32 cpu)
{
	u32 key = cpu * counters->slots_per_cpu;

	array_for_each(source, &counters->sources->by_cpu[cpu].list.all) {
		if (bpf_map_update_elem(program_counters_fd(counters->sources->program), &key,
					&source->fd, BPF_ANY))
			return log_error(
				"cannot count '%s' from BPF: %s",
				counters->sources->events->events.items[source->event].name,
				strerror(errno));
		key++;
	}
	return 0;
}

void counters_flush(struct counters *counters)
{
	for (u32 cpu = 0; cpu < counters->sources->cpu_count; cpu++) {
		const struct source_list *list = &counters->sources->by_cpu[cpu].list;

		program_flush_counts(counters->sources->program, cpu);
		array_for_each(source, &list->all) {
			bool *was_shared = &counters->was_shared[source->event];
			struct count reading;

			/* A pinned event that has lost its counter reads as nothing. */
			if (source->role == OPEN_GROUP_CLOCK && !*was_shared)
				*was_shared = !source_read(source, &reading) ||
					      reading.time_running < reading.time_enabled ||
					      !reading.time_running;
		}
	}
}

void counters_add_slots(const struct counters *counters, u32 cpu, const volatile __u64 *slots,
			struct count *counts)
{
	const struct event_list *list = counters->sources->events;
	const struct source_list *opened = &counters->sources->by_cpu[cpu].list;
	u32 clock_group = UINT32_MAX;
	u64 clock = 0;

	for (u32 i = 0; i < list->events.count; i++) {
		int slot = own_slot(list, i);

		counts[i].time_enabled += slots[SLOT_TIME];
		if (slot != NO_OWN_SLOT) {
			counts[i].raw += slots[slot];
			counts[i].time_running += slots[SLOT_TIME];
		}
	}
	/* Backwards, since a group's clock comes after its events. */
	for (size_t i = opened->all.count; i--;) {
		const struct source *source = &opened->all.items[i];

		if (source->role == OPEN_GROUP_CLOCK) {
			clock_group = source->event;
			clock = slots[FIRST_EVENT_SLOT + i];
		} else {
			counts[source->event].raw += slots[FIRST_EVENT_SLOT + i];
			counts[source->event].time_running +=
				list->events.items[source->event].group == clock_group ?
					clock :
					slots[SLOT_TIME];
		}
	}
}

void counters_add_totals(const struct counters *counters, struct count *counts)
{
	for (u32 cpu = 0; cpu < counters->sources->cpu_count; cpu++)
		counters_add_slots(counters, cpu, counters->by_cpu[cpu].total, counts);
}

/* On a hybrid CPU, an event of one kind of core does not run while the target is on the other. */
static bool is_on_every_cpu(const struct counters *counters, const struct event *event)
{
	for (u32 cpu = 0; cpu < counters->sources->cpu_count; cpu++) {
		if (counters->by_cpu[cpu].total[SLOT_TIME] && !plan_encoding(event, cpu))
			return false;
	}
	return true;
}

struct count counters_settle(const struct counters *counters, u32 index, struct count count)
{
	const struct event *event = &counters->sources->events->events.items[index];

	if (count.time_running > count.time_enabled ||
	    (!counters->was_shared[event->group] && is_on_every_cpu(counters, event)))
		count.time_running = count.time_enabled;
	return count;
}
