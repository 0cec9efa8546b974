#include "capture/sources.h"

#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/log.h"
#include "capture/perf.h"
#include "capture/stepping.h"

void sources_init(struct sources *sources)
{
	sources->by_cpu = xcalloc(sources->cpu_count, sizeof(*sources->by_cpu));
	sources->totals = xcalloc(sources->events->events.count, sizeof(*sources->totals));
}

bool source_read(const struct source *source, struct count *reading)
{
	return read(source->fd, reading, sizeof(*reading)) == sizeof(*reading);
}

static void add_to_totals(struct sources *sources, const struct source *source)
{
	const struct event *event = &sources->events->events.items[source->event];
	struct source_totals *totals = &sources->totals[source->event];
	struct count reading;

	if (!source->period || (event->kind != &hardware_kind && !event->counts_skipped) ||
	    !source_read(source, &reading))
		return;
	if (event->kind == &hardware_kind) {
		totals->time_enabled += reading.time_enabled;
		totals->time_running += reading.time_running;
	}
	/* A tick that has only just become due may still be on its way. */
	if (event->counts_skipped && reading.raw > source->period)
		totals->ticks_due += (reading.raw - source->period / 2) / source->period;
}

static void close_list(struct sources *sources, struct source_list *list)
{
	array_for_each(source, &list->all)
		add_to_totals(sources, source);
	array_for_each(source, &list->all) {
		close_fd(&source->link);
		close_fd(&source->fd);
	}
	free(list->all.items);
	*list = (struct source_list){};
}

static void close_sidebands(struct sources *sources)
{
	for (u32 cpu = 0; cpu < sources->cpu_count; cpu++)
		sideband_close(&sources->by_cpu[cpu].sideband);
}

/* The kernel lowers its limit when hardware samples take long, and never raises it again. */
static void report_lowered_limit(const struct event_list *list)
{
	bool samples_hardware = false;

	array_for_each(event, &list->events)
		samples_hardware |= event->kind == &hardware_kind && !list->options.counting;

	u64 before = list->options.max_frequency, now = samples_hardware ? perf_max_frequency() : 0;

	if (now && now < before)
		log_note(
			"samples took so long that the kernel lowered its highest rate to %lu Hz, for the whole machine; 'sysctl kernel.perf_event_max_sample_rate=%lu' restores it",
			now, before);
}

void sources_close(struct sources *sources)
{
	if (!sources->by_cpu || sources->is_closed)
		return;
	sources->is_closed = true;
	for (u32 cpu = 0; cpu < sources->cpu_count; cpu++)
		close_list(sources, &sources->by_cpu[cpu].list);
	for (u32 i = 0; i < sources->events->events.count; i++) {
		struct source_totals *totals = &sources->totals[i];

		if (totals->ticks_due)
			totals->skipped = totals->ticks_due -
					  MIN(totals->ticks_due, sources->program->events[i].ticks);
	}
	close_sidebands(sources);
	report_lowered_limit(sources->events);
}

void sources_deinit(struct sources *sources)
{
	sources_close(sources);
	close_list(sources, &sources->global);
	free(sources->by_cpu);
	free(sources->totals);
}

static int attach_program(const struct sources *sources, struct source *source, u64 cookie)
{
	const struct event *event = &sources->events->events.items[source->event];

	source->link = program_attach(sources->program, event->kind, source->fd, cookie);
	if (source->link == -E2BIG)
		return log_error(
			"cannot attach to '%s': the kernel allows 64 BPF programs on it, and has them",
			event->name);
	return source->link < 0 ? log_error("cannot attach BPF to '%s': %s", event->name,
					    strerror(-source->link)) :
				  0;
}

/*
 * Faults that are scoped to the target's cgroup cost other processes next to nothing. Clocks are
 * not scoped: the target would then pay to stop and start a timer at each of its context switches.
 */
static int open_scoped(const struct sources *sources, const struct opening *opening, u32 cpu)
{
	const struct event_list *list = sources->events;
	const struct event *event = &list->events.items[opening->event];
	bool is_in_group =
		event->group != opening->event ||
		(opening->event + 1 < list->events.count && event[1].group == event->group);

	if (!sources->only_cgroup_fd || event->kind != &software_kind || !event->has_address ||
	    is_in_group || list->options.counting)
		return -1;
	return perf_open_in_cgroup(&opening->attr, *sources->only_cgroup_fd, (int)cpu);
}

/* The events that are already running may have made the kernel lower its highest rate. */
static int open_within_limit(struct perf_event_attr *attr, u32 cpu, int leader)
{
	int fd = perf_open(attr, -1, (int)cpu, leader);

	while (fd < 0 && errno == EINVAL && attr->freq) {
		u64 limit = perf_max_frequency();

		if (!limit || limit >= attr->sample_freq) {
			errno = EINVAL;
			break;
		}
		attr->sample_freq = limit;
		fd = perf_open(attr, -1, (int)cpu, leader);
	}
	return fd;
}

/* Returns 1 if the CPU has gone offline. */
static int open_one(struct sources *sources, const struct opening *opening, u32 cpu)
{
	struct cpu_sources *here = &sources->by_cpu[cpu];
	const struct event *event = &sources->events->events.items[opening->event];
	int leader = opening->leader == NO_LEADER ? -1 : here->list.all.items[opening->leader].fd;
	struct perf_event_attr attr = opening->attr;

	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	/* Only where it is needed: on some later kernels, asking for it can hang the machine. */
	if (event->memory_source == MEMORY_SOURCE_IBS && !sources->program->control->decodes_ibs)
		attr.sample_type |= PERF_SAMPLE_RAW;

	int scoped = open_scoped(sources, opening, cpu);
	int fd = scoped >= 0 ? scoped : open_within_limit(&attr, cpu, leader), error = errno;
	struct cpus online;

	if (fd < 0 && error == ENODEV && !cpus_read(&online, "online") && !cpus_has(&online, cpu))
		return 1;
	if (fd < 0)
		return perf_explain(event, &attr, (int)cpu, leader >= 0, error);
	array_push(&here->list.all, (struct source){ .fd = fd,
						     .link = -1,
						     .event = opening->event,
						     .role = opening->role,
						     .period = attr.sample_period });

	struct source *source = &here->list.all.items[here->list.all.count - 1];

	if (!attr.sample_period && opening->role != OPEN_AUXILIARY)
		return 0;
	if (attr.sample_period && attach_program(sources, source, opening->cookie))
		return -1;
	/*
	 * Without a perf ring, the kernel throws its notices of throttling away. From Linux 6.16
	 * they come from a group's leader, even one that takes no samples.
	 */
	if (ioctl(fd, PERF_EVENT_IOC_ID, &source->id) ||
	    ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, here->sideband.fd))
		return log_error("cannot watch '%s' for throttling: %s", event->name,
				 strerror(errno));
	return 0;
}

static enum sideband_result open_sideband(struct sources *sources, u32 cpu, u64 size)
{
	return sideband_open(&sources->by_cpu[cpu].sideband, cpu, size,
			     event_list_has_addresses(sources->events));
}

/* Returns false if they do not all fit. Other failures show when that CPU's events are opened. */
static bool open_all_sidebands(struct sources *sources)
{
	for (u32 cpu = 0; cpu < sources->cpu_count; cpu++) {
		if (open_sideband(sources, cpu, sources->sideband_size) == SIDEBAND_TOO_LARGE)
			return false;
	}
	return true;
}

/*
 * Without CAP_IPC_LOCK, all of a user's perf rings share one allowance, and nothing tells how much
 * of it is left. So the rings shrink together until every CPU has one.
 */
static void size_sidebands(struct sources *sources)
{
	while (!open_all_sidebands(sources) && sources->sideband_size > SIDEBAND_MIN_SIZE) {
		close_sidebands(sources);
		sources->sideband_size /= 2;
	}
}

/* Returns 1 if the CPU is offline. One that comes later makes do with the memory that is left. */
static int provide_sideband(struct sources *sources, u32 cpu)
{
	const struct event watcher = { .name = "the event that follows mappings",
				       .kind = &software_kind };

	if (sources->by_cpu[cpu].sideband.page)
		return 0;
	for (u64 size = sources->sideband_size; size >= SIDEBAND_MIN_SIZE; size /= 2) {
		enum sideband_result result = open_sideband(sources, cpu, size);

		if (result == SIDEBAND_OPENED)
			return 0;
		if (result == SIDEBAND_FAILED)
			return errno == ENODEV ?
				       1 :
				       perf_explain(&watcher, NULL, (int)cpu, false, errno);
	}
	return log_error(
		"this user may lock too little memory for a buffer on each CPU: raise 'ulimit -l' or kernel.perf_event_mlock_kb, or end the user's other profilers");
}

/* What is done once, before the first CPU's events are opened. */
static int prepare(struct sources *sources)
{
	const struct event_list *list = sources->events;

	sources->is_prepared = true;
	for (u32 i = 0; !list->options.counting && i < list->events.count; i++) {
		const struct event *event = &list->events.items[i];

		if (event->kind == &watchpoint_kind && stepping_check(sources->program, event, i))
			return -1;
	}
	if (sources->sideband_size)
		size_sidebands(sources);
	return 0;
}

int sources_open_cpu(struct sources *sources, u32 cpu)
{
	struct cpu_sources *here = &sources->by_cpu[cpu];
	struct plan plan = {};

	if (!sources->is_prepared && prepare(sources))
		return -1;
	close_list(sources, &here->list);
	if (here->has_been_opened)
		sideband_close(&here->sideband);
	here->has_been_opened = true;

	int result = sources->sideband_size ? provide_sideband(sources, cpu) : 0;

	if (result)
		return MIN(result, 0);
	pmus_learn_cpu(&sources->events->pmus, cpu);
	plan_cpu(&plan, sources->events, cpu);
	for (size_t i = 0; i < plan.openings.count && !result; i++)
		result = open_one(sources, &plan.openings.items[i], cpu);
	for (size_t i = 0; i < plan.openings.count && !result; i++) {
		if (plan.openings.items[i].leader == NO_LEADER)
			ioctl(here->list.all.items[i].fd, PERF_EVENT_IOC_ENABLE, 0);
	}
	free(plan.openings.items);
	return MIN(result, 0);
}

int sources_attach_site(struct sources *sources, u32 index, const struct probe_site *site, u32 tid)
{
	const struct event *event = &sources->events->events.items[index];
	AUTO_FREE char *path = site && event->kind->is_uprobe ? probe_site_path(site) : NULL;
	struct perf_event_attr attr = event->encodings[0].attr;
	int cpu = tid ? -1 : MAX(sched_getcpu(), 0);

	/* The program runs even if disabled. A uprobe for one process is planted when enabled. */
	attr.disabled = !tid;
	if (path)
		attr.uprobe_path = (u64)path;
	if (site) {
		attr.probe_offset = site->offset;
		attr.config = site->role == PROBE_RETURNED;
	}

	struct source source = { .fd = perf_open(&attr, tid ? (int)tid : -1, cpu, -1),
				 .link = -1,
				 .event = index };

	if (source.fd < 0 && event->is_optional && (errno == EINVAL || errno == EADDRNOTAVAIL)) {
		sources->totals[index].was_refused = true;
		return 0;
	}
	if (source.fd < 0)
		return errno == ESRCH ? 0 : perf_explain(event, &attr, cpu, false, errno);

	int result = attach_program(sources, &source,
				    site ? probe_cookie(index, site->function, site->role) : index);

	array_push(&sources->global.all, source);
	return result;
}

int sources_attach(struct sources *sources, u32 index, u32 tid)
{
	const struct event *event = &sources->events->events.items[index];

	array_for_each(site, &event->sites) {
		if (!sources->totals[index].was_refused &&
		    sources_attach_site(sources, index, site, tid))
			return -1;
	}
	return event->sites.count || event->kind->is_uprobe ?
		       0 :
		       sources_attach_site(sources, index, NULL, tid);
}

u64 sources_stop_starters(struct sources *sources, u64 age)
{
	u64 next = UINT64_MAX;

	for (u32 cpu = 0; cpu < sources->cpu_count; cpu++) {
		array_for_each(source, &sources->by_cpu[cpu].list.all) {
			if (source->role != OPEN_STARTER || source->is_stopped)
				continue;

			u64 handover = sources->program->events[source->event].handover;

			source->is_stopped = age >= handover;
			if (source->is_stopped)
				ioctl(source->fd, PERF_EVENT_IOC_DISABLE, 0);
			else
				next = MIN(next, handover);
		}
	}
	return next;
}

struct source_totals *sources_totals_of(struct sources *sources, u32 cpu, u64 id)
{
	array_for_each(source, &sources->by_cpu[cpu].list.all) {
		if (source->id == id)
			return &sources->totals[source->event];
	}
	return NULL;
}
