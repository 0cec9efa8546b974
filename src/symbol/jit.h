/* The names that a JIT compiler lists in /tmp/perf-PID.map, read as the file grows. */
#pragma once

#include "proc/host.h"
#include "symbol/site.h"

#define MAX_JIT_MAP_BYTES (1024 * MIB)
#define MAX_JIT_LINE (16 * KIB)

/* The maps of all processes. Set `host` and `budget` in a zeroed struct. */
struct jit_maps {
	struct host *host;
	size_t budget, used; /* bytes of memory; over the budget, the largest map is given up */
	struct table all;
	u64 given_up;
	u64 uncertain_frames; /* left unnamed, as their code may have been replaced since */
};

/* Call it after the last map is destroyed. */
void jit_maps_deinit(struct jit_maps *maps);

struct jit_map;

struct jit_map *jit_map_create(struct jit_maps *maps, u32 pid, u32 tid);
void jit_map_destroy(void *map);

/*
 * Reads what was added, unless the last reading came after `time`. So it never reads in the middle
 * of a sample. Sites that any map returned earlier may be freed.
 */
void jit_map_refresh(struct jit_map *map, u64 time);

/*
 * Takes the whole "START SIZE NAME" lines that it has not read yet. Each replaces what it overlaps.
 * All were in the file at `written_by`, on the samples' clock.
 */
void jit_map_read(struct jit_map *map, int fd, off_t size, u64 written_by);

bool jit_map_was_found(const struct jit_map *map);

/* Returns NULL if no code is listed there, or if other code may have been there at `time`. */
struct site *jit_map_find(struct jit_map *map, u64 address, u64 time);
