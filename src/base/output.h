/* Buffered output to a file or standard output, compressed on request. */
#pragma once

#include "base/buffer.h"
#include "base/create.h"
#include "base/writeback.h"

struct output {
	struct buffer buffer; /* writers add whole lines here */
	const char *path;     /* NULL for standard output */
	struct created_file file;
	struct z_stream_s *gzip;
	struct writeback writeback;
	int fd;
	bool has_started;
	int error; /* the errno of the first failed write; nothing is written after it */
};

/*
 * A NULL path or "-" is standard output, and a path that ends in .gz is compressed in any case. An
 * existing file is untouched until output_start(), which the first write implies.
 */
int output_open(struct output *output, const char *path, bool compress);
int output_start(struct output *output);

/* Empties the buffer. Returns how much of it was written, which ends with a whole line. */
size_t output_flush(struct output *output);

static inline bool output_is_full(const struct output *output)
{
	/* Small enough to be still in the CPU's cache when the kernel copies it. */
	return output->buffer.length >= 256 * KIB;
}

/* Returns whether writing has ended. It notices, without writing, that a pipe's reader left. */
bool output_has_ended(struct output *output);

/* Flushes and closes. Reports a failed write, unless the reader merely left. */
int output_close(struct output *output);

/* Closes without writing more. It may follow output_close(), or a failed output_open(). */
void output_discard(struct output *output);
