/* Reading the kernel's own text files in /proc, /sys and tracefs. */
#pragma once

#include <glob.h>

#include "base/util.h"

/*
 * Ends the program if `error` says that descriptors or memory ran out, which a caller would take
 * for a file's absence. Every function here does so.
 */
void fs_exit_if_exhausted(int error);

/* Passes on the result of a call that opens something. */
int fs_checked(int result);

/* Returns the whole file, less its last newline, to be freed; or NULL, with errno set. */
PRINTF_LIKE(1) char *fs_read(const char *path_format, ...);

/* Returns the number that a file holds, or `fallback`. */
PRINTF_LIKE(2) long fs_read_number(long fallback, const char *path_format, ...);

PRINTF_LIKE(1) bool fs_exists(const char *path_format, ...);

/* Returns the matching paths, sorted. Keep the result in an AUTO_GLOB variable. */
PRINTF_LIKE(1) glob_t fs_glob(const char *pattern_format, ...);

#define AUTO_GLOB __attribute__((cleanup(globfree)))

/* Whether our task ids differ from the host's. */
bool fs_in_pid_namespace(void);
