/* Takes samples in, and puts one format out. */
#pragma once

#include "base/output.h"
#include "format/format.h"
#include "model/blame.h"

/* A sample that is in the output's buffer, so that it can be counted if the write fails. */
struct buffered_sample {
	u32 end, event;
};

struct writer_options {
	const char *path; /* NULL for standard output */
	const struct format *format;
	const struct grouping *by; /* may be NULL */
	bool is_diff;
	struct base_scale scale;
	bool appears_whole; /* even if the format streams */
};

struct writer {
	struct sink sink;
	struct writer_options options;
	struct format_context context;
	struct output output;
	struct blamed_sample blamed;
	ARRAY(struct buffered_sample) buffered;
	ARRAY(u64) unwritten; /* samples, by event index, over all windows */
};

/*
 * An existing file is untouched until writer_start(), or until writer_finish() if the format adds
 * samples up.
 */
int writer_open(struct writer *writer, const struct writer_options *options);
int writer_start(struct writer *writer);
void writer_flush(struct writer *writer);

/* Says which side of a comparison the samples that follow are on. */
void writer_choose_side(struct writer *writer, enum side side);

/* After the last sample of a live run, which knows better than its samples how long it was. */
void writer_set_span(struct writer *writer, u64 start_time, u64 duration);

/* Writes whatever the format has held back, and closes the output. */
int writer_finish(struct writer *writer);

/*
 * Finishes the output, and starts one at `path` that knows nothing of it. The sink stays the same.
 * Returns -1 if either step failed; if the second did, the sink is closed until the next window.
 */
int writer_next_window(struct writer *writer, const char *path);

void writer_deinit(struct writer *writer);
