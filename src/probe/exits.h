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

/*
 * Replaces `points` with those that time the function at `address`, its start last. Returns NULL,
 * or why it cannot be timed. With `may_replace_return`, a return probe serves where it is safe.
 */
const char *exits_find(struct probe_points *points, const struct binary *binary, u64 address,
		       bool may_replace_return);
