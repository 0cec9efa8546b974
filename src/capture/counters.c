#include "capture/counters.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/log.h"
#include "capture/perf.h"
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
			    program_map_fd(sources->program, "cpu_counts"), 0);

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
	array_for_each(fd, &counters->deadlines)
		close(*fd);
	free(counters->deadlines.items);
}

int counters_connect(struct counters *counters, u32 cpu)
{
	u32 key = cpu * counters->slots_per_cpu;

	array_for_each(source, &counters->sources->by_cpu[cpu].list.all) {
		if (bpf_map_update_elem(program_map_fd(counters->sources->program, "counters"),
					&key, &source->fd, BPF_ANY))
			return log_error(
				"cannot count '%s' from BPF: %s",
				counters->sources->events->events.items[source->event].name,
				strerror(errno));
		key++;
	}
	return 0;
}

int counters_sweep(struct counters *counters)
{
	AUTO_CLOSE int sweep = program_open_sweep(counters->sources->program);
	char nothing;

	if (sweep < 0)
		return log_error("cannot look for the target's threads: %s", strerror(-sweep));
	while (read(sweep, &nothing, 1) < 0 && (errno == EAGAIN || errno == EINTR))
		;
	return 0;
}

void counters_arm_deadline(struct counters *counters)
{
	const struct program *program = counters->sources->program;
	u64 until = program->control->until;

	for (u32 cpu = 0; until != UINT64_MAX && cpu < counters->sources->cpu_count; cpu++) {
		const struct perf_event_attr clock = {
			.size = sizeof(clock),
			.type = PERF_TYPE_SOFTWARE,
			.config = PERF_COUNT_SW_CPU_CLOCK,
			.sample_period = until - MIN(program_now(program), until - 1),
		};
		/* Without it, as on an offline CPU, the next switch or flush ends the counting. */
		int fd = perf_open(&clock, -1, (int)cpu, -1);

		if (fd < 0)
			continue;
		program_attach_deadline(program, fd);
		array_push(&counters->deadlines, fd);
	}
}

void counters_flush(struct counters *counters)
{
	u64 missed_ends = 0;

	for (u32 cpu = 0; cpu < counters->sources->cpu_count; cpu++) {
		const struct source_list *list = &counters->sources->by_cpu[cpu].list;

		program_flush_counts(counters->sources->program, cpu);
		missed_ends += counters->by_cpu[cpu].missed_ends;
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
	/* Such a thread may not run again, and so not be credited otherwise. */
	if (missed_ends != counters->missed_ends)
		counters_sweep(counters);
	counters->missed_ends = missed_ends;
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
			counts[i].time_running +=
				slots[slot == SLOT_TIME ? SLOT_TIME : SLOT_OWN_TIME];
		}
	}
	/* Backwards, since a group's clock comes after its events. */
	for (size_t i = slots[SLOT_SEEN_TIME] ? opened->all.count : 0; i--;) {
		const struct source *source = &opened->all.items[i];

		if (source->role == OPEN_GROUP_CLOCK) {
			/* It and BPF's differ by a little, which must not pass for multiplexing. */
			clock_group =
				counters->was_shared[source->event] ? source->event : UINT32_MAX;
			clock = MIN(slots[FIRST_EVENT_SLOT + i], slots[SLOT_SEEN_TIME]);
		} else {
			counts[source->event].raw += slots[FIRST_EVENT_SLOT + i];
			counts[source->event].time_running +=
				list->events.items[source->event].group == clock_group ?
					clock :
					slots[SLOT_SEEN_TIME];
		}
	}
}

void counters_add_totals(const struct counters *counters, struct count *counts)
{
	for (u32 cpu = 0; cpu < counters->sources->cpu_count; cpu++)
		counters_add_slots(counters, cpu, counters->by_cpu[cpu].total, counts);
}
