/* The mappings that a process has made during a run, each with a value, as they are cut and moved.
 */
#pragma once

#include "model/change.h"
#include "proc/ranges.h"

struct block {
	u64 start, end;
	u64 value;
};

struct ranges *blocks_create(void);
void blocks_destroy(void *blocks);

/* It replaces whatever it overlaps. The size is rounded up to whole pages. */
void blocks_add(struct ranges *blocks, u64 start, u64 size, u64 value);

/* Takes a CHANGE_REMAP. */
void blocks_remap(struct ranges *blocks, const struct change *change);
