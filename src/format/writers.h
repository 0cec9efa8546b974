/* Several outputs side by side, as one sink. It closes when the last of them has. */
#pragma once

#include "format/writer.h"

/* Zeroed, it can be given to writers_deinit(). */
struct writers {
	struct sink sink;
	ARRAY(struct writer) all;
};

/* Each of these does what its namesake in writer.h does, to all of them. */
int writers_open(struct writers *writers, const struct writer_options *options, size_t count);
int writers_start(struct writers *writers);
void writers_flush(struct writers *writers);
void writers_choose_side(struct writers *writers, enum side side);
void writers_set_span(struct writers *writers, u64 start_time, u64 duration);
int writers_finish(struct writers *writers);
void writers_deinit(struct writers *writers);

/* Whether none can take more. It notices, without writing, that a pipe's reader left. */
bool writers_have_ended(struct writers *writers);

/* An event's samples that did not arrive. */
struct unwritten {
	u64 failed;   /* the most that any output lost to an error */
	u64 unwanted; /* those that came after every reader had left */
};

struct unwritten writers_unwritten(const struct writers *writers, u32 event);
