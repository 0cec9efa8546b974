#include "capture/capture.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>

#include "base/log.h"
#include "capture/hotplug.h"
#include "capture/keeper.h"
#include "capture/privilege.h"
#include "capture/usercopy.h"

/* A record reaches its ring just after it takes its time, so the merge stays this far behind. */
#define ORDER_SLACK_NS (2 * NS_PER_MS)
/* Every process on the machine makes sideband records, which must not keep us awake. */
#define SIDEBAND_MUTE_NS (4 * NS_PER_MS)
#define RETRY_NS NS_PER_MS
#define FINISH_RETRIES 1000
#define MAX_CLOSED_IN_FOREGROUND 3

/* Rings are watched with no data, which tells their wake-ups from these. */
static void watch(int epoll_fd, int fd, u32 events)
{
	struct epoll_event wake = { .events = events, .data.u32 = 1 };

	epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &wake);
}

void capture_wake_on_exit(struct capture *capture, int pidfd)
{
	watch(capture->epoll_fd, pidfd, EPOLLIN | EPOLLONESHOT);
}

void capture_wake_on_hangup(struct capture *capture, int fd)
{
	watch(capture->epoll_fd, fd, EPOLLONESHOT);
}

static int open_cpus(struct capture *capture, const struct cpus *cpus)
{
	if (rings_finish_adding(&capture->rings, capture->epoll_fd))
		return -1;
	for (u32 cpu = 0; cpu < capture->sources.cpu_count; cpu++) {
		const struct sideband *sideband = &capture->sources.by_cpu[cpu].sideband;

		if (!cpus_has(cpus, cpu))
			continue;
		if (sources_open_cpu(&capture->sources, cpu))
			return -1;
		if (sideband->page)
			watch(capture->sideband_epoll_fd, sideband->fd, EPOLLIN | EPOLLET);
		if (capture->handlers.cpu_opened &&
		    capture->handlers.cpu_opened(capture->handlers.context, cpu))
			return -1;
	}
	return 0;
}

static int check_limits(struct capture *capture)
{
	u64 limit = privilege_raise_file_limit(), needed = capture->budget.descriptors;

	if (limit < needed)
		return log_error(
			"this run needs %lu open files and the limit is %lu: raise it with 'ulimit -n %lu'",
			needed, limit, needed);
	if (capture->events->options.counting && capture->budget.openings_per_cpu > MAX_COUNTERS)
		return log_error(
			"%u counters are too many: the limit is %d, and each hardware event or group takes one more for its time",
			capture->budget.openings_per_cpu, MAX_COUNTERS);
	capture->spare_descriptors = limit - needed;
	return 0;
}

static void report_uncovered_cpus(const struct event_list *events, const struct cpus *online)
{
	array_for_each(event, &events->events) {
		u32 uncovered = plan_uncovered_cpus(event, online);

		if (uncovered)
			log_note(
				"'%s' does not exist on %u of the %u CPUs, so what the target does there is not seen",
				event->name, uncovered, cpus_count(online));
	}
}

static int load(struct capture *capture, const struct capture_options *options,
		const struct cpus *online, u32 cpu_count)
{
	const struct budget *budget = &capture->budget;

	capture->rings = (struct rings){ .size = budget->ring_size,
					 .max_record = budget->max_record,
					 .cpu_count = cpu_count };
	if (rings_init(&capture->rings))
		return -1;
	rings_start_adding(&capture->rings, online);

	struct program_sizes sizes = { capture->rings.map_fd, cpu_count, budget->openings_per_cpu,
				       budget->wake_bytes };

	capture->sources = (struct sources){ capture->events, &capture->program, cpu_count,
					     budget->sideband_size, options->only_cgroup_fd };
	sources_init(&capture->sources);
	return program_load(&capture->program, &options->program, &sizes, capture->events);
}

int capture_init(struct capture *capture, const struct capture_options *options,
		 const struct event_list *events, const struct capture_handlers *handlers)
{
	struct cpus possible, online;

	*capture = (struct capture){ .events = events,
				     .handlers = *handlers,
				     .losses = xcalloc(events->events.count,
						       sizeof(*capture->losses)) };
	sweep_init(&capture->sweep, options->program.min_block_ns);
	array_for_each(event, &events->events)
		capture->has_off_cpu |= event->kind == EVENT_OFF_CPU;
	capture->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	capture->sideband_epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	/* Before reading the list, so that no CPU can slip between the two. */
	capture->hotplug_fd = hotplug_open();
	watch(capture->epoll_fd, capture->hotplug_fd, EPOLLIN | EPOLLET);
	if (cpus_read(&possible, "possible") || cpus_read(&online, "online"))
		return -1;
	capture->budget = budget_for(events, &options->program, &online, options->ring_size);
	capture->budget.descriptors += options->other_descriptors;
	if (check_limits(capture) || usercopy_check(events) ||
	    load(capture, options, &online, cpus_end(&possible)))
		return -1;
	if (capture->program.doorbell)
		watch(capture->epoll_fd, program_doorbell_fd(&capture->program), EPOLLIN | EPOLLET);
	report_uncovered_cpus(events, &online);
	return open_cpus(capture, &online);
}

void capture_deinit(struct capture *capture)
{
	if (!capture->events)
		return;

	bool is_slow_to_close = capture->program.has_fexit ||
				capture->sources.global.all.count > MAX_CLOSED_IN_FOREGROUND;
	AUTO_CLOSE int keeper UNUSED = is_slow_to_close ? keeper_start() : -1;

	sweep_deinit(&capture->sweep);
	stretches_deinit(&capture->stretches);
	program_deinit(&capture->program);
	rings_deinit(&capture->rings);
	sources_deinit(&capture->sources);
	close_fd(&capture->epoll_fd);
	close_fd(&capture->sideband_epoll_fd);
	close_fd(&capture->hotplug_fd);
	free(capture->losses);
}

/* Has every process's mappings read again. */
static void report_gap(struct capture *capture, u64 time)
{
	capture->handlers.change(
		capture->handlers.context,
		&(struct change){ .kind = CHANGE_GAP, .time = time, .gap_end = time });
}

int capture_follow_hotplug(struct capture *capture)
{
	struct cpus arrived = {};

	if (!hotplug_read(capture->hotplug_fd, &arrived))
		return 0;
	capture_read_changes(capture);
	rings_start_adding(&capture->rings, &arrived);
	if (open_cpus(capture, &arrived))
		return -1;
	capture->starters_due = 0;
	/* Those CPUs ran unwatched for a moment. */
	report_gap(capture, program_now(&capture->program));
	return 0;
}

void capture_start(struct capture *capture, u64 duration)
{
	volatile struct control *control = capture->program.control;

	capture->reached = control->started_at = program_now(&capture->program);
	control->until = duration ? control->started_at + duration : UINT64_MAX;
	if (capture->handlers.started)
		capture->handlers.started(capture->handlers.context);
	if (capture->has_off_cpu) {
		sweep_begin(&capture->sweep, &capture->program, false);
		sweep_continue(&capture->sweep, &capture->rings);
	}
}

void capture_stop(struct capture *capture)
{
	u64 now = program_now(&capture->program);

	if (capture->program.control->until > now)
		capture->program.control->until = now;
}

bool capture_has_stopped(const struct capture *capture)
{
	return program_now(&capture->program) >= capture->program.control->until;
}

struct cpu_reader {
	struct capture *capture;
	u32 cpu;
};

static void on_change(void *context, const struct change *change)
{
	const struct capture *capture = ((struct cpu_reader *)context)->capture;

	capture->handlers.change(capture->handlers.context, change);
}

static void on_throttled(void *context, u64 id)
{
	const struct cpu_reader *reader = context;
	struct source_totals *totals =
		sources_totals_of(&reader->capture->sources, reader->cpu, id);

	if (totals)
		totals->throttled++;
}

static void on_bypassed(void *context, u64 id)
{
	const struct cpu_reader *reader = context;
	struct source_totals *totals =
		sources_totals_of(&reader->capture->sources, reader->cpu, id);

	if (totals)
		totals->bypassed++;
}

void capture_read_changes(struct capture *capture)
{
	struct cpu_reader reader = { capture };
	const struct sideband_handlers handlers = { on_change, on_throttled, on_bypassed, &reader,
						    capture->program.clock_offset };

	for (; reader.cpu < capture->sources.cpu_count; reader.cpu++)
		sideband_read(&capture->sources.by_cpu[reader.cpu].sideband, &handlers);
}

/* Returns whether anything but a ring had woken. */
static bool take_wakeups(int epoll_fd)
{
	struct epoll_event woken[64];
	bool any = false;

	for (int count = ARRAY_SIZE(woken); count == ARRAY_SIZE(woken);) {
		count = epoll_wait(epoll_fd, woken, ARRAY_SIZE(woken), 0);
		for (int i = 0; i < count; i++)
			any |= woken[i].data.u32;
	}
	return any;
}

bool capture_wait(struct capture *capture, u64 time)
{
	for (u64 now;
	     (now = program_now(&capture->program)) < MIN(time, capture->program.control->until);) {
		bool muted = now < capture->sideband_muted_until;
		u64 wait = MIN(MIN(time, capture->program.control->until),
			       muted ? capture->sideband_muted_until : time) -
			   now;
		struct timespec timeout = { (time_t)(wait / NS_PER_SEC),
					    (long)(wait % NS_PER_SEC) };
		struct pollfd waiting[] = { { capture->epoll_fd, POLLIN },
					    { capture->sideband_epoll_fd, POLLIN } };

		if (ppoll(waiting, muted ? 1 : 2, &timeout, NULL) < 0)
			break;
		if (waiting[1].revents) {
			take_wakeups(capture->sideband_epoll_fd);
			capture_read_changes(capture);
			capture->sideband_muted_until =
				program_now(&capture->program) + SIDEBAND_MUTE_NS;
		}
		if (waiting[0].revents)
			return take_wakeups(capture->epoll_fd);
	}
	return false;
}

static void on_record(void *context, const struct record *record)
{
	struct capture *capture = context;

	capture->reached = MAX(capture->reached, record->time);
	if (record->kind >= RECORD_OFF_CPU_START && record->kind <= RECORD_OFF_CPU_END)
		record = stretches_update(&capture->stretches, record, capture->is_finishing);
	if (record)
		capture->handlers.record(capture->handlers.context, record);
}

/* Reports the losses that the merge has reached. Returns the time of one that is ahead. */
static u64 report_event_losses(struct capture *capture, u32 event)
{
	struct capture_loss *loss = &capture->losses[event];

	if (loss->pending && loss->time <= capture->reached) {
		capture->handlers.loss(capture->handlers.context, event, loss->pending);
		loss->reported += loss->pending;
		loss->pending = 0;
	}
	if (!loss->pending) {
		loss->pending = capture->program.events[event].lost - loss->reported;
		loss->time = capture->program.events[event].lost_at;
	}
	return loss->pending ? loss->time : UINT64_MAX;
}

static u64 report_losses(struct capture *capture)
{
	u64 next = UINT64_MAX, remap_lost_at = capture->program.control->remap_lost_at;

	if (remap_lost_at != capture->remap_loss_reported)
		report_gap(capture, capture->remap_loss_reported = remap_lost_at);
	for (u32 event = 0; event < capture->events->events.count; event++) {
		u64 ahead = report_event_losses(capture, event);

		next = MIN(next, ahead);
	}
	return next;
}

static enum merge_result merge_until(struct capture *capture, u64 horizon)
{
	/* Any mapping that a record before the horizon needs was reported before it. */
	capture_read_changes(capture);

	u64 next_loss = report_losses(capture), stop = MIN(horizon, next_loss);
	enum merge_result result = merge_rings(
		capture->rings.ready.items, capture->rings.ready.count, stop, on_record, capture);

	if (result != MERGE_REACHED)
		return result;
	capture->reached = MAX(capture->reached, stop);
	return next_loss <= horizon ? MERGE_MORE : MERGE_REACHED;
}

u64 capture_drain(struct capture *capture)
{
	u64 now = program_now(&capture->program), age = now - capture->program.control->started_at;

	if (capture->has_off_cpu && program_take_moves(&capture->program))
		sweep_hasten(&capture->sweep);
	if (age >= capture->starters_due)
		capture->starters_due = sources_stop_starters(&capture->sources, age);

	enum merge_result result = merge_until(capture, now - ORDER_SLACK_NS);

	if (result != MERGE_REACHED)
		return result == MERGE_MORE ? 0 : now + RETRY_NS;
	if (capture->has_off_cpu && capture->sweep.fd < 0 && now >= capture->sweep.due_at) {
		stretches_forget(&capture->stretches, sweep_silence_limit(&capture->sweep));
		sweep_begin(&capture->sweep, &capture->program, false);
	}
	if (!sweep_continue(&capture->sweep, &capture->rings) || rings_are_filling(&capture->rings))
		return now + RETRY_NS;
	return capture->has_off_cpu ? capture->sweep.due_at : UINT64_MAX;
}

void capture_drain_all(struct capture *capture)
{
	u64 now = program_now(&capture->program);
	enum merge_result result;

	for (int retries = 0;
	     (result = merge_until(capture, now)) != MERGE_REACHED && retries < FINISH_RETRIES;) {
		if (result == MERGE_BLOCKED) {
			usleep(RETRY_NS / NS_PER_US);
			retries++;
		}
	}
}

void capture_finish(struct capture *capture)
{
	capture_stop(capture);
	/* For the programs that were running at that moment. */
	if (capture->rings.ready.count)
		usleep(ORDER_SLACK_NS / NS_PER_US);
	capture_drain_all(capture);
	if (capture->has_off_cpu) {
		capture->is_finishing = true;
		sweep_begin(&capture->sweep, &capture->program, true);
		for (bool done = false; !done; capture_drain_all(capture))
			done = sweep_continue(&capture->sweep, &capture->rings);
	}
	sources_close(&capture->sources);
}
