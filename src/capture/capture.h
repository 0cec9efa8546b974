/* The kernel's side of a run: BPF, perf events and rings in; records in time order out. */
#pragma once

#include "capture/budget.h"
#include "capture/drain.h"

/* All are called on the thread that calls this module. */
struct capture_handlers {
	void (*record)(void *context, const struct record *record); /* in time order */
	void (*change)(void *context, const struct change *change);
	/* These two may be NULL. */
	int (*cpu_opened)(void *context, u32 cpu);
	void (*started)(void *context);
	void *context;
};

struct capture_options {
	struct program_options program;
	u64 ring_size;		   /* 0 to choose */
	const int *only_cgroup_fd; /* NULL unless the target is one cgroup */
	u64 other_descriptors;	   /* that the caller holds */
};

struct capture {
	const struct event_list *events;
	struct capture_handlers handlers;
	struct budget budget;
	struct program program;
	struct rings rings;
	struct sources sources;
	struct drain drain;
	struct buffer changes; /* being handed over */
	u64 spare_descriptors;

	int epoll_fd, sideband_epoll_fd, hotplug_fd;
	u64 sideband_muted_until;
	u64 reached; /* every record from before this time has been handed over */
};

/* Opens everything but tracepoints and probes. Nothing is recorded until capture_start(). */
int capture_init(struct capture *capture, const struct capture_options *options,
		 const struct event_list *events, const struct capture_handlers *handlers);
void capture_deinit(struct capture *capture);

/* `duration` is 0 for no limit. The kernel enforces it, even while the output is stalled. */
void capture_start(struct capture *capture, u64 duration);

/* Safe in a signal handler. */
void capture_stop(struct capture *capture);
bool capture_has_stopped(const struct capture *capture);

/* Times are on the records' clock. The end is UINT64_MAX until it is known. */
static inline u64 capture_now(const struct capture *capture)
{
	return program_now(&capture->program);
}

static inline u64 capture_start_time(const struct capture *capture)
{
	return capture->program.control->started_at;
}

static inline u64 capture_end_time(const struct capture *capture)
{
	return capture->program.control->until;
}

/* Whether BPF drops some of the event's samples for --where. */
static inline bool capture_is_filtered(const struct capture *capture, u32 event)
{
	return capture->program.events[event].first_test != WHERE_ACCEPT;
}

/* What the kernel says of an event. It is complete after capture_finish(). */
static inline const struct source_totals *capture_totals(const struct capture *capture, u32 event)
{
	return &capture->sources.totals[event];
}

/* These wake capture_wait(), once, when a pidfd's process exits or a pipe's reader leaves. */
void capture_wake_on_exit(struct capture *capture, int pidfd);
void capture_wake_on_hangup(struct capture *capture, int fd);

/*
 * Sleeps until a ring fills, a signal comes, or `time` is reached. Returns true if instead a
 * watched descriptor woke it, or a CPU came online.
 */
bool capture_wait(struct capture *capture, u64 time);

/* Hands over some records. Returns the time by which it must be called again. */
u64 capture_drain(struct capture *capture);

/* Hands over everything up to now. */
void capture_drain_all(struct capture *capture);

/* Stops, and hands over everything that is left. */
void capture_finish(struct capture *capture);

/* Hands over the changes that the kernel has reported so far. */
void capture_read_changes(struct capture *capture);

/* Reopens the events of CPUs that have come online. */
int capture_follow_hotplug(struct capture *capture);
