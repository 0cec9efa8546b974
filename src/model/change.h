/* A change to some process, as the kernel reports it beside the samples. */
#pragma once

#include "base/util.h"

/* A mapping as /proc/PID/maps or an MMAP2 record describes it. */
struct reported_mapping {
	u64 start, end, offset;
	u64 device, inode;
	bool accessible, executable, shared;
	const char *path;
	const char *build_id; /* in hex, if the input knows it; `inode` may then be 0 */
};

enum change_kind {
	CHANGE_MAP,
	CHANGE_UNMAP, /* of the mapping's range */
	CHANGE_REMAP, /* munmap or mremap of that range; it comes in time order with the samples */
	CHANGE_EXEC,
	CHANGE_FORK, /* of a process, not a thread */
	CHANGE_GAP,  /* changes to any process may be missing, from `time` to `gap_end` */
	CHANGE_KERNEL_CODE,
	CHANGE_CGROUP, /* one was made, with `cgroup_id` and the mapping's `path` */
};

struct change {
	enum change_kind kind;
	u64 time;
	u32 pid, tid;
	u32 parent;
	u64 gap_end, cgroup_id;
	u64 new_start, new_end; /* where mremap put the range; both 0 for munmap */
	struct reported_mapping mapping;
};
