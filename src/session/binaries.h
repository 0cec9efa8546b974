/* Opens the binary that a probe names, as the target sees it. */
#pragma once

#include "probe/body.h"
#include "proc/target.h"

/*
 * `target` may be NULL, for this machine's own files. The kernel is given the file as
 * /proc/self/fd/N, so the descriptor stays open; the caller destroys the image.
 */
int binary_open(struct binary *binary, const char *name, const struct target *target);

/* The same, as one thread sees it, and in silence. */
bool binary_try_open(struct binary *binary, const char *name, u32 tid);
