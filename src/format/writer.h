/* What every output format has in common. */
#pragma once

#include "base/alloc.h"
#include "base/output.h"
#include "model/sample.h"

struct writer;

struct format {
	const char *name;
	const char *extensions; /* each between bars: "|json|jsonl|" */
	bool needs_stacks;
	bool is_compressed;
	size_t state_size; /* of the zeroed state that the functions are given */

	/* Formats that stream add to the output's buffer here. */
	void (*sample)(void *state, struct buffer *out, const struct sample *sample);
	void (*loss)(void *state, struct buffer *out, const struct loss *loss);
	void (*deinit)(void *state); /* may be NULL */
};

/* A sample that is in the output's buffer, so that it can be counted if the write fails. */
struct buffered_sample {
	u32 end, event;
};

struct writer {
	struct sink sink;
	const struct format *format;
	void *state;
	struct output output;
	ARRAY(struct buffered_sample) buffered;
	ARRAY(u64) unwritten; /* samples, by event index */
};

struct writer_options {
	const char *path; /* NULL for standard output */
	const struct format *format;
};

/* Both return NULL, once reported, if there is no such format. */
const struct format *format_by_name(const char *name);

/* By the path's extension. Without one: text on a terminal, else JSON. */
const struct format *format_for_path(const char *path);

/* An existing file is untouched until writer_start(). */
int writer_open(struct writer *writer, const struct writer_options *options);
int writer_start(struct writer *writer);
void writer_flush(struct writer *writer);

/* Writes whatever the format has held back, and closes the output. */
int writer_finish(struct writer *writer);
void writer_deinit(struct writer *writer);
