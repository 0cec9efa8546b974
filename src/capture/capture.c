#include "capture/capture.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>

#include "base/log.h"
#include "capture/calls.h"
#include "capture/hotplug.h"
#include "capture/keeper.h"
#include "capture/privilege.h"
#include "capture/usercopy.h"

/* Every process on the machine makes sideband records, which must not keep us awake. */
#define SIDEBAND_MUTE_NS (4 * NS_PER_MS)
#define BATCHES_PER_CALL 16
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

	capture->sources = (struct sources){ .events = capture->events,
					     .program = &capture->program,
					     .cpu_count = cpu_count,
					     .sideband_size = budget->sideband_size,
					     .only_cgroup_fd = options->only_cgroup_fd };
	sources_init(&capture->sources);
	drain_init(&capture->drain, &capture->sources, &capture->rings, &options->program);
	return program_load(&capture->program, &options->program, &sizes, capture->events);
}

int capture_init(struct capture *capture, const struct capture_options *options,
		 const struct event_list *events, const struct capture_handlers *handlers)
{
	struct cpus possible, online;

	*capture = (struct capture){ .events = events, .handlers = *handlers };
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
	drain_deinit(&capture->drain);

	bool is_slow_to_close = capture->program.has_fexit ||
				capture->sources.global.all.count + capture->program.usdt_places >
					MAX_CLOSED_IN_FOREGROUND;
	AUTO_CLOSE int keeper UNUSED = is_slow_to_close ? keeper_start() : -1;

	program_deinit(&capture->program);
	rings_deinit(&capture->rings);
	sources_deinit(&capture->sources);
	close_fd(&capture->epoll_fd);
	close_fd(&capture->sideband_epoll_fd);
	close_fd(&capture->hotplug_fd);
	free(capture->changes.data);
}

int capture_follow_hotplug(struct capture *capture)
{
	struct cpus arrived = {};

	if (!hotplug_read(capture->hotplug_fd, &arrived))
		return 0;
	pthread_mutex_lock(&capture->drain.lock);
	drain_changes(&capture->drain);
	rings_start_adding(&capture->rings, &arrived);

	int result = open_cpus(capture, &arrived);

	if (!result)
		drain_follow_new_cpus(&capture->drain);
	pthread_mutex_unlock(&capture->drain.lock);
	return result;
}

void capture_start(struct capture *capture, u64 duration)
{
	volatile struct control *control = capture->program.control;

	capture->reached = control->started_at = program_now(&capture->program);
	control->until = duration ? control->started_at + duration : UINT64_MAX;
	if (capture->handlers.started)
		capture->handlers.started(capture->handlers.context);
	drain_start(&capture->drain, capture->epoll_fd);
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

/* With the lock held, which it gives up before it calls the handler. */
static void hand_over_changes(struct capture *capture)
{
	struct buffer emptied = capture->changes;

	capture->changes = capture->drain.backlog.changes;
	capture->drain.backlog.changes = emptied;
	pthread_mutex_unlock(&capture->drain.lock);
	changes_flush(&capture->changes, capture->handlers.change, capture->handlers.context);
}

void capture_read_changes(struct capture *capture)
{
	pthread_mutex_lock(&capture->drain.lock);
	drain_changes(&capture->drain);
	hand_over_changes(capture);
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

		drain_share_wakeups(&capture->drain, false);

		bool was_interrupted = ppoll(waiting, muted ? 1 : 2, &timeout, NULL) < 0;
		bool has_news = waiting[0].revents && take_wakeups(capture->epoll_fd);

		drain_share_wakeups(&capture->drain, true);
		if (waiting[1].revents) {
			take_wakeups(capture->sideband_epoll_fd);
			capture_read_changes(capture);
			capture->sideband_muted_until =
				program_now(&capture->program) + SIDEBAND_MUTE_NS;
		}
		if (was_interrupted || waiting[0].revents)
			return has_news;
	}
	return false;
}

/* With the lock held, which it gives up. Returns whether more batches are waiting. */
static bool hand_over_batch(struct capture *capture)
{
	const struct capture_handlers *handlers = &capture->handlers;
	struct drain *drain = &capture->drain;
	struct batch *batch = drain_take_batch(drain);

	hand_over_changes(capture);
	for (size_t at = 0; at < batch->records.length;) {
		const struct record *record = (const void *)(batch->records.data + at);

		handlers->record(handlers->context, record);
		at += record_size(record);
	}
	capture->reached = batch->reached;
	pthread_mutex_lock(&drain->lock);
	drain_return_batch(drain);

	bool has_more = drain->backlog.first;

	pthread_mutex_unlock(&drain->lock);
	return has_more;
}

u64 capture_drain(struct capture *capture)
{
	u64 wanted = 0;

	for (int batches = 0; batches < BATCHES_PER_CALL && !wanted; batches++) {
		pthread_mutex_lock(&capture->drain.lock);
		if (!capture->drain.backlog.first)
			wanted = drain_step(&capture->drain);
		if (hand_over_batch(capture))
			wanted = 0;
	}
	return wanted;
}

void capture_drain_all(struct capture *capture)
{
	u64 now = program_now(&capture->program);

	for (int retries = 0; retries < FINISH_RETRIES;) {
		enum merge_result result = MERGE_MORE;

		pthread_mutex_lock(&capture->drain.lock);
		if (!capture->drain.backlog.first)
			result = drain_until(&capture->drain, now);
		hand_over_batch(capture);
		if (result == MERGE_REACHED)
			return;
		if (result == MERGE_BLOCKED) {
			usleep(MERGE_RETRY_NS / NS_PER_US);
			retries++;
		}
	}
}

void capture_finish(struct capture *capture)
{
	struct drain *drain = &capture->drain;

	capture_stop(capture);
	drain_stop_standby(drain);
	/* For the programs that were running at that moment. */
	if (capture->rings.ready.count)
		usleep(MERGE_SLACK_NS / NS_PER_US);
	capture_drain_all(capture);
	if (drain->has_off_cpu) {
		drain_begin_last_sweep(drain);
		for (bool done = false; !done; capture_drain_all(capture))
			done = sweep_continue(&drain->sweep, &capture->rings);
	}
	calls_finish(&capture->sources, capture->handlers.record, capture->handlers.context);
	sources_close(&capture->sources);
}
