/*
 * Finds where a function's calls end, so that plain probes there can time them. These leave the
 * stack alone, where the kernel's return probe would break exceptions, fibers and Go.
 */
#pragma once

#include "bpf/records.h"
#include "probe/body.h"

struct probe_point {
	u64 address;
	enum probe_role role;
};

struct probe_points {
	ARRAY(struct probe_point) all;
	bool is_incomplete; /* some calls may end in code that could not be followed */
};

enum return_probe {
	NO_RETURN_PROBE,
	RETURN_PROBE_IF_SAFE,
	RETURN_PROBE_IS_SAFE /* the caller knows that it is */
};

/*
 * Replaces `points` with those that time the function at `address`, its start last. Returns NULL,
 * or why it cannot be timed.
 */
const char *exits_find(struct probe_points *points, const struct binary *binary, u64 address,
		       enum return_probe return_probe);

/* The same with only the start, for a function whose arguments are all that is wanted. */
const char *exits_find_start(struct probe_points *points, const struct binary *binary, u64 address);
