/*
 * This machine as a host. What takes BPF, perf events or a target is left for the caller to fill
 * in: is_target, read_changes, kernel_name and catch_runs.
 */
#pragma once

#include "proc/cgroup.h"
#include "proc/host.h"

struct live_host {
	struct host host;
	s64 clock_offset; /* from CLOCK_MONOTONIC to the samples' clock */
	struct cgroup_names cgroups;
	bool knows_nodes;
	int only_node; /* NODE_UNKNOWN if the machine has several */
};

void live_host_init(struct live_host *live, s64 clock_offset);
void live_host_deinit(struct live_host *live);
