/* One BPF ring buffer for each CPU. */
#pragma once

#include <pthread.h>

#include "base/alloc.h"
#include "base/cpus.h"
#include "capture/merge.h"

struct cpu_ring {
	struct ring ring;
	struct rings *owner;
	u32 cpu;
	int fd, error;
	pthread_t maker;
	bool being_made, has_maker;
};

struct rings {
	int map_fd;
	u64 size; /* of each ring; 0 if the run needs none */
	u64 max_record;
	u32 cpu_count;
	struct cpu_ring *by_cpu;
	ARRAY(struct ring *) ready;
};

/* Set `size`, `max_record` and `cpu_count` in a zeroed struct first. */
int rings_init(struct rings *rings);
void rings_deinit(struct rings *rings);

/*
 * Starts making the rings that `cpus` lack. Entering a ring in the map waits for an RCU grace
 * period, so each gets a thread, and the waits overlap each other and the caller's work.
 */
void rings_start_adding(struct rings *rings, const struct cpus *cpus);

/* Waits for those threads, and has `epoll_fd` wake for the new rings. */
int rings_finish_adding(struct rings *rings, int epoll_fd);

/* Whether some ring holds more than that. */
bool rings_hold_over(const struct rings *rings, u64 bytes);

static inline bool rings_are_filling(const struct rings *rings)
{
	return rings_hold_over(rings, rings->size / 4);
}
