/* The names that a JIT compiler lists in /tmp/perf-PID.map, read as the file grows. */
#pragma once

#include "proc/host.h"
#include "symbol/site.h"

#define MAX_JIT_MAP_BYTES (1024 * MIB)
#define MAX_JIT_LINE (16 * KIB)

struct jit_map {
	struct perf_map_location location;

	void *entries; /* a tsearch() tree of ranges that do not overlap */
	bool was_found;
	u64 checked_at;
	off_t offset;
	u64 tail_hash; /* of the bytes before `offset`, to notice a rewritten file */
};

struct jit_map *jit_map_create(struct host *host, u32 pid, u32 tid);
void jit_map_destroy(void *map);

/* Reads what was added. Sites that were returned earlier may be freed. */
void jit_map_refresh(struct jit_map *map);

/* Takes the whole "START SIZE NAME" lines from `offset` on. Each replaces what it overlaps. */
void jit_map_read(struct jit_map *map, int fd, off_t size);

struct site *jit_map_find(const struct jit_map *map, u64 address);
