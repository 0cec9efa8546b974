/* Opens a file for root to write, at a path where other users may have planted something. */
#pragma once

#include "base/util.h"

struct created_file {
	int fd;
	int directory; /* with `name`, for removing a file that was not there before */
	char *name;
	bool is_new;
};

/*
 * Opens `path` for writing and leaves its content alone. A new file has mode 0600 and belongs to
 * whoever ran sudo. Links and files that another user could have planted are refused.
 */
int create_open(struct created_file *file, const char *path);

/* Empties the file and makes it private. Call it once the run has started. */
int create_commit(struct created_file *file, const char *path);

/* Closes the file, and removes it if it is new and was never committed. */
void create_release(struct created_file *file);
