/* Opens a file for root to write, at a path where other users may have planted something. */
#pragma once

#include "base/util.h"

enum creation {
	CREATION_IN_PLACE, /* what is there is emptied and written over */
	CREATION_NEW,	   /* made at once, and removed unless writing begins */
	CREATION_UNNAMED,  /* it has no name until it is complete */
	CREATION_LATE,	   /* made when writing begins, where files cannot be unnamed */
	CREATION_STREAM,   /* standard output or error, which is used as it was given */
};

struct created_file {
	int fd;		  /* with CREATION_LATE, -1 until create_begin() */
	const char *path; /* for messages */
	enum creation how;
	int directory; /* with `name`, where the path leads once links are followed */
	char *name;
	int name_claim, file_claim;
};

/*
 * Opens `path`, or standard output if it is NULL, and leaves its content alone. A new file has mode
 * 0600 and belongs to whoever ran sudo. Links and files that another user could have planted are
 * refused, as is a file that has a writer already.
 *
 * With `appears_whole`, the path shows nothing of the new content until create_finish(). A device,
 * a FIFO and a file that cannot be replaced are still written in place.
 */
int create_open(struct created_file *file, const char *path, bool appears_whole);

/* Call it before the first write. It empties a file that is written in place. */
int create_begin(struct created_file *file);

/* Closes the file, and gives it its name if it has none. Returns 0 or an errno, unreported. */
int create_finish(struct created_file *file);

/* Drops a file that was never begun, or that is unnamed. It may follow any failure. */
void create_release(struct created_file *file);
