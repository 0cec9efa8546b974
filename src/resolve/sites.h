/* --sites: the code that asked for each mapping that was made during the run. */
#pragma once

#include "base/buffer.h"
#include "base/pool.h"
#include "model/sample.h"
#include "proc/tracker.h"

/* Zeroed, it is empty. */
struct sites {
	struct pool names;
	struct buffer text;
};

void sites_deinit(struct sites *sites);

/* How many frames at the top of a stack are the allocator's own entry, such as `operator new`. */
u32 sites_count_entry_frames(const struct frame *stack, u32 depth);

/* Names the first frame outside the allocator and its wrappers. Returns NULL if there is none. */
const char *sites_name(struct sites *sites, const struct frame *stack, u32 depth);

/* `stack` is that of the call that made the mapping, or empty for one that holds no block. */
void sites_add(struct sites *sites, struct process *process, u64 start, u64 size,
	       const struct frame *stack, u32 depth);

/* Returns NULL for memory that is older than the run, or that is an allocator's own pool. */
const char *sites_find(const struct sites *sites, const struct process *process, u64 address);

void sites_remap(struct process *process, const struct change *change);
