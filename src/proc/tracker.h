/*
 * Processes and their mappings over time. A change is announced as soon as it is read, so that its
 * file can be opened, and takes effect when the samples reach its time.
 */
#pragma once

#include "proc/space.h"

/* For unmapped.h. */
struct code_size {
	/* The kernel's figure, and ours less that, when they were last compared. */
	u16 pages, excess;
	bool has_grown; /* since then */
	u64 pause, next_reading;
};

struct process {
	u32 pid;
	struct space *space;
	bool is_complete;   /* else /proc has yet to be read */
	bool has_lost_code; /* since /proc was read; some kernels do not say where it was moved */
	bool swaps_code;    /* it has been seen to unmap or replace a file's code */
	struct space *before_gap; /* what it had when changes were lost, until that is checked */
	u64 gone_at, rechecked_at;
	struct code_size code;
	struct attachment jit_map, sites;
};

struct pending_change {
	enum change_kind kind;
	u32 pid, parent;
	u64 time, order, gap_end;
	struct mapping mapping;
};

struct tracker {
	struct host *host;
	bool follows_forks, keeps_data;
	bool needs_64_bits; /* system calls are traced, so the first 32-bit process is reported */
	struct files files;
	struct table processes;
	struct table non_targets; /* pids that the host has said no to */

	ARRAY(struct pending_change) pending;
	size_t applied;
	u64 announced, next_time;
	bool unsorted;

	u64 time;
	u64 blind_until; /* changes were lost, so until then only mappings that outlasted the gap
			    count */
	u64 gaps, unreadable_processes;
};

/* Set `host`, `follows_forks` and `keeps_data` in a zeroed tracker first. */
void tracker_init(struct tracker *tracker, size_t max_open_files);
void tracker_deinit(struct tracker *tracker);

void tracker_announce(struct tracker *tracker, const struct change *change);
void tracker_apply_pending(struct tracker *tracker);

static inline void tracker_advance(struct tracker *tracker, u64 time)
{
	tracker->time = time;
	if (time >= tracker->next_time)
		tracker_apply_pending(tracker);
}

/* Returns the process as it was at the tracker's time. It is valid until the tracker advances. */
struct process *tracker_process(struct tracker *tracker, u32 pid);

/* Reads /proc again, though not often, for an address that no mapping explains. */
void tracker_recheck(struct tracker *tracker, struct process *process);

/* Forgets processes that are gone and files that are unused. `now` is on the samples' clock. */
void tracker_sweep(struct tracker *tracker, u64 now);

/* For munmap and mremap, of which perf has no record. `new_end` is 0 for munmap. */
void tracker_remap(struct tracker *tracker, u32 pid, u64 start, u64 end, u64 new_start,
		   u64 new_end);
