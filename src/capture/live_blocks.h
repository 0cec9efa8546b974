/* BPF's tables of allocations. */
#pragma once

#include "capture/program.h"

/* After the events have described themselves, and before the object is loaded. */
void live_blocks_configure(struct tgprof_bpf *skeleton);

/*
 * Whether a sampled block has yet to be freed. Of a mapping, it tells only whether its process
 * still runs the same program.
 */
bool live_blocks_has(const struct program *program, const struct allocation_payload *block);

/* Gives up the entry of a block that is not live, if it still has one. */
void live_blocks_drop(const struct program *program, const struct allocation_payload *block);

/* An estimate of the time that the allocators' probes have taken from the target. */
u64 live_blocks_probe_cost(const struct program *program);
