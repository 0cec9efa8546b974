/* Cuts a stream into records, undoes `perf record -z`, and sends each record where it belongs. */
#pragma once

#include "base/input.h"
#include "perfdata/replay.h"

/* Where the records are: in a range of a file, or else in the rest of `input`. */
struct record_source {
	struct input *input;
	int fd;
	u64 offset, end; /* within the file */
	bool can_map;
	bool is_unfinished; /* so that what is no record is taken for its end */
	bool was_cut;	    /* set if it ends before it should */
};

int records_read(struct record_source *source, struct recording *recording, struct catalog *catalog,
		 struct sink *sink);
