/*
 * Empties the kernel's rings into the backlog, in time order. The thread that resolves samples does
 * that itself, a batch at a time. Whenever it is held up, a standby thread does it instead.
 */
#pragma once

#include "capture/backlog.h"
#include "capture/sources.h"
#include "capture/waits.h"
#include "capture/sweep.h"

/* What an event has lost to full rings. */
struct ring_loss {
	u64 reported, pending, time;
};

struct drain {
	/* Held for any use of the members below, and while the sources or the rings change. */
	pthread_mutex_t lock;
	struct sources *sources;
	struct rings *rings;
	struct backlog backlog;
	struct batch *in_hand; /* the one that is being resolved, or NULL */
	u64 reached;	       /* every record from before this time has left the rings */
	u64 drained_at;	       /* when the resolving thread last came */

	struct ring_loss *losses;
	u64 remap_loss_reported;
	u64 starters_due; /* since the start */
	bool has_off_cpu;
	struct waits waits;
	struct sweep sweep;

	pthread_t standby;
	bool has_standby;
	int standby_epoll_fd, stop_fd, wakeups_fd;
};

void drain_init(struct drain *drain, struct sources *sources, struct rings *rings,
		const struct program_options *options);
void drain_deinit(struct drain *drain);

/* Call it when the run has started, with the epoll set in which the rings wake their reader. */
void drain_start(struct drain *drain, int wakeups_fd);

/* While the resolving thread waits for the rings itself, waking the standby thread is a waste. */
void drain_share_wakeups(struct drain *drain, bool is_shared);

/* With the lock held, after CPUs have come online. */
void drain_follow_new_cpus(struct drain *drain);

/* With the lock held: adds what the kernel has reported of mappings, execs and forks. */
void drain_changes(struct drain *drain);

/* With the lock held: fills at most one batch. Returns the time by which to come again, or 0. */
u64 drain_step(struct drain *drain);

/* The same, up to `horizon`, which may be the present. */
enum merge_result drain_until(struct drain *drain, u64 horizon);

/* With the lock held: takes the oldest batch, of which there must be one, and gives it back. */
struct batch *drain_take_batch(struct drain *drain);
void drain_return_batch(struct drain *drain);

/* Ends the standby thread, after which no lock is needed. */
void drain_stop_standby(struct drain *drain);

/* Starts the last look for threads that are still off the CPU. */
void drain_begin_last_sweep(struct drain *drain);
