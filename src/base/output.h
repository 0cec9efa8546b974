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
	struct ZSTD_CCtx_s *zstd;
	struct writeback writeback;
	bool appears_whole, has_begun;
	int error; /* the errno of the first failed write; nothing is written after it */
};

struct output_options {
	const char *path;   /* NULL or "-" for standard output */
	bool is_compressed; /* with gzip, unless the path's suffix chooses */
	bool appears_whole; /* the file changes only at output_close(), and only if all went well */
};

/* Returns the path's last .gz or .zst, which chooses its compression, or else its end. */
const char *output_compression_suffix(const char *path);

int output_open(struct output *output, const struct output_options *options);

/*
 * Empties an existing file, unless the new one is to appear whole. The first write implies it.
 */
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

/* After a failed output_open() or output_start(): has every later write fail, in silence. */
void output_abandon(struct output *output);

/* Closes without writing more. It may follow output_close(), or a failed output_open(). */
void output_discard(struct output *output);
