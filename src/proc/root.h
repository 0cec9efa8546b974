/* The root directories of targets, and safe ways to open files whose paths a target controls. */
#pragma once

#include <sys/stat.h>

#include "base/alloc.h"

struct root {
	struct roots *roots;
	int fd;
	u32 references;
	u64 mount_id, inode;
};

/* The roots in use, each shared by everything that sees the same mounts. Zeroed, it is empty. */
struct roots {
	ARRAY(struct root *) all;
};

/* Returns a reference to the root of a thread, or of tgprof if `tid` is 0; NULL if it is gone. */
struct root *root_get(struct roots *roots, u32 tid);

/* Both take NULL. */
struct root *root_ref(struct root *root);
void root_put(struct root *root);

/*
 * Returns an O_PATH descriptor for a regular file, or -1. Links and ".." cannot leave the root, and
 * nothing is opened, so a FIFO or a device can neither block nor act. `flags` is 0 or O_NOFOLLOW.
 */
int root_locate(const struct root *root, const char *path, int flags, struct stat *status);

/* Takes an O_PATH descriptor. Keeps it if it is a regular file's; else closes it and returns -1. */
int keep_if_regular(int located, struct stat *status);

/* Opens a located file for reading, and closes `located`. Passes -1 through. */
int open_located(int located);
