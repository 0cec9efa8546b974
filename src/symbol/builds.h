/* Finds a binary on this machine by its build id, at its path or in perf's build-id cache. */
#pragma once

#include "base/buffer.h"
#include "base/pool.h"
#include "proc/root.h"

/* perf keeps only this much of a build id, and old versions pad a shorter one with zeros. */
#define BUILD_ID_BYTES 20

/* Both are in hex, and may be NULL. */
bool build_id_matches(const char *recorded, const char *actual);

/* Opens `name` in the cache's entry for a build id: "elf", "vdso" or "kallsyms". Or returns -1. */
int build_open_cached(const struct root *root, const char *build_id, const char *name);

/* Returns `fd` if it is an ELF file with this build id. Otherwise closes it, and returns -1. */
int build_keep_if_matching(int fd, const char *build_id);

/* Both return an ELF file that has this build id, or -1. The second tries the cache first. */
int build_open_at(const struct root *root, const char *path, const char *build_id);
int build_open(const struct root *root, const char *path, const char *build_id);

/* Names the first few of `paths`, and counts the rest. The result is to be freed. */
char *build_list_paths(const struct pool *paths);
