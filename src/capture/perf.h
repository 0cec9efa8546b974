/* perf_event_open, and what its errors mean to a user. */
#pragma once

#include "event/event.h"

/* Both return the descriptor, or -1 with errno set. */
int perf_open(const struct perf_event_attr *attr, int pid, int cpu, int leader_fd);
int perf_open_in_cgroup(const struct perf_event_attr *attr, int cgroup_fd, int cpu);

/* kernel.perf_event_max_sample_rate, or 0 if it cannot be read. */
u64 perf_max_frequency(void);

/* Opens the event on a CPU and closes it. Returns 0 or the errno. */
int perf_try_open(const struct perf_event_attr *attr, u32 cpu);

/* Whether this machine accepts the event. Without privileges it answers for user mode only. */
bool perf_can_open(const struct event *event);

/* Reports why `attr` failed with `error`. `in_group` says that it was to join a leader. */
int perf_explain(const struct event *event, const struct perf_event_attr *attr, int cpu,
		 bool in_group, int error);
