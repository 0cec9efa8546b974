#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/stop.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define CHUNK (64 * KIB)
/* Half of what any user may have, so that end_on_whole_line() can still double it. */
#define PIPE_SIZE (512 * KIB)
/* How long a reader that takes nothing can hold up a run that was told to stop. */
#define STALL_PATIENCE_MS 900

const char *output_compression_suffix(const char *path)
{
	const char *dot = strrchr(path, '.');

	if (dot && (!strcasecmp(dot, ".gz") || !strcasecmp(dot, ".zst")))
		return dot;
	return path + strlen(path);
}

int output_open(struct output *output, const struct output_options *options)
{
	const char *path = options->path && !streq(options->path, "-") ? options->path : NULL;

	*output = (struct output){ .path = path, .appears_whole = options->appears_whole };
	if (create_open(&output->file, path, options->appears_whole))
		return -1;

	const char *suffix = path ? output_compression_suffix(path) : "";

	if (!strcasecmp(suffix, ".zst")) {
		output->zstd = ZSTD_createCCtx();
		if (!output->zstd)
			return log_error("cannot start compressing: out of memory");
		ZSTD_CCtx_setParameter(output->zstd, ZSTD_c_checksumFlag, true);
	} else if (options->is_compressed || *suffix) {
		output->gzip = xcalloc(1, sizeof(*output->gzip));
		if (deflateInit2(output->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
				 Z_DEFAULT_STRATEGY) != Z_OK)
			return log_error("cannot start compressing: out of memory");
	}
	return 0;
}

static int begin(struct output *output)
{
	if (output->has_begun)
		return 0;
	output->has_begun = true;
	/* Fewer switches between us and the reader. It does nothing to other kinds of file. */
	fcntl(output->file.fd, F_SETPIPE_SZ, PIPE_SIZE);
	return create_begin(&output->file);
}

int output_start(struct output *output)
{
	return output->appears_whole ? 0 : begin(output);
}

/* The timer that follows a signal to stop interrupts the wait, which then starts again. */
static bool is_taking_data(struct pollfd *writable)
{
	int ready;

	while ((ready = poll(writable, 1, STALL_PATIENCE_MS)) < 0 && errno == EINTR)
		;
	return ready;
}

/* Returns how much was written. A signal or a non-blocking descriptor cuts a write short. */
static size_t write_all(struct output *output, const char *bytes, size_t length)
{
	struct pollfd writable = { .fd = output->file.fd, .events = POLLOUT };
	size_t done = 0;

	while (done < length && !output->error) {
		if (stop_requested() && !is_taking_data(&writable)) {
			output->error = ETIMEDOUT;
			break;
		}

		ssize_t wrote = write(output->file.fd, bytes + done, length - done);

		if (wrote >= 0)
			done += wrote;
		else if (errno == EAGAIN)
			poll(&writable, 1, STALL_PATIENCE_MS);
		else if (errno != EINTR)
			output->error = errno;
	}
	writeback_note(&output->writeback, output->file.fd, done);
	return done;
}

/*
 * After a failed write of `done` bytes, leaves the reader with whole lines: a file is cut back,
 * and a full pipe is enlarged to take the rest of the line. Returns the bytes that now stand.
 */
static size_t end_on_whole_line(struct output *output, size_t done)
{
	const char *data = output->buffer.data, *newline = memrchr(data, '\n', done);
	size_t whole = newline ? newline + 1 - data : 0;
	off_t position = lseek(output->file.fd, 0, SEEK_CUR);
	int pipe_size = fcntl(output->file.fd, F_GETPIPE_SZ);

	if (whole == done)
		return done;
	if (position > 0 && !ftruncate(output->file.fd, position - (off_t)(done - whole)))
		return whole;
	newline = memchr(data + done, '\n', output->buffer.length - done);
	if (newline && pipe_size > 0 && fcntl(output->file.fd, F_SETPIPE_SZ, 2 * pipe_size) > 0 &&
	    write(output->file.fd, data + done, newline + 1 - (data + done)) > 0)
		return newline + 1 - data;
	return whole;
}

static size_t write_plain(struct output *output)
{
	size_t done = write_all(output, output->buffer.data, output->buffer.length);

	return done && output->error ? end_on_whole_line(output, done) : done;
}

static void write_gzip(struct output *output, bool is_last)
{
	z_stream *stream = output->gzip;
	char chunk[CHUNK];

	stream->next_in = (Bytef *)output->buffer.data;
	stream->avail_in = output->buffer.length;
	do {
		stream->next_out = (Bytef *)chunk;
		stream->avail_out = sizeof(chunk);
		deflate(stream, is_last ? Z_FINISH : Z_SYNC_FLUSH);
		write_all(output, chunk, sizeof(chunk) - stream->avail_out);
	} while (!stream->avail_out);
}

static void write_zstd(struct output *output, bool is_last)
{
	ZSTD_inBuffer from = { .src = output->buffer.data, .size = output->buffer.length };
	char chunk[CHUNK];

	for (size_t left = 1; left && !output->error;) {
		ZSTD_outBuffer to = { .dst = chunk, .size = sizeof(chunk) };

		left = ZSTD_compressStream2(output->zstd, &to, &from,
					    is_last ? ZSTD_e_end : ZSTD_e_flush);
		if (ZSTD_isError(left))
			output->error = ENOMEM;
		write_all(output, chunk, to.pos);
	}
}

/* The compressor is flushed each time, so that what was written can be read after a crash. */
static size_t write_buffer(struct output *output, bool is_last)
{
	if (output->gzip)
		write_gzip(output, is_last);
	else if (output->zstd)
		write_zstd(output, is_last);
	else
		return write_plain(output);
	return output->error ? 0 : output->buffer.length;
}

size_t output_flush(struct output *output)
{
	struct buffer *buffer = &output->buffer;

	if (!buffer->length)
		return 0;
	if (begin(output))
		output->error = errno;

	size_t done = write_buffer(output, false);

	buffer->length = 0;
	return done;
}

bool output_has_ended(struct output *output)
{
	struct pollfd closed = { .fd = output->file.fd };

	if (!output->error && poll(&closed, 1, 0) > 0)
		output->error = closed.revents & POLLNVAL ? EBADF : EPIPE;
	return output->error;
}

void output_discard(struct output *output)
{
	writeback_stop(&output->writeback);
	if (output->gzip)
		deflateEnd(output->gzip);
	free(output->gzip);
	output->gzip = NULL;
	ZSTD_freeCCtx(output->zstd);
	output->zstd = NULL;
	create_release(&output->file);
	free(output->buffer.data);
	output->buffer = (struct buffer){};
}

void output_abandon(struct output *output)
{
	output_discard(output);
	output->has_begun = true;
	output->error = ECANCELED;
}

int output_close(struct output *output)
{
	if (output->error == ECANCELED || begin(output))
		return -1;
	write_buffer(output, true);
	writeback_stop(&output->writeback);
	if (!output->error)
		output->error = create_finish(&output->file);
	output_discard(output);
	if (!output->error || output->error == EPIPE)
		return 0;
	if (output->error == ETIMEDOUT) {
		log_note(
			"gave up on the reader, which took nothing for a second after the signal to stop");
		return 0;
	}
	return log_error("cannot write to %s: %s", output->file.path, strerror(output->error));
}
