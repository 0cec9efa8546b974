#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/stop.h"

#define GZIP_WINDOW_BITS (15 + 16)
/* Half of what any user may have, so that end_on_whole_line() can still double it. */
#define PIPE_SIZE (512 * KIB)
/* How long a reader that takes nothing can hold up a run that was told to stop. */
#define STALL_PATIENCE_MS 900

int output_open(struct output *output, const struct output_options *options)
{
	const char *path = options->path && !streq(options->path, "-") ? options->path : NULL;

	*output = (struct output){ .path = path, .appears_whole = options->appears_whole };
	if (create_open(&output->file, path, options->appears_whole))
		return -1;
	if (options->is_compressed || (path && has_suffix(path, ".gz"))) {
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

static size_t write_compressed(struct output *output, int flush)
{
	z_stream *stream = output->gzip;
	char chunk[64 * KIB];

	stream->next_in = (Bytef *)output->buffer.data;
	stream->avail_in = output->buffer.length;
	do {
		stream->next_out = (Bytef *)chunk;
		stream->avail_out = sizeof(chunk);
		deflate(stream, flush);
		write_all(output, chunk, sizeof(chunk) - stream->avail_out);
	} while (!stream->avail_out);
	return output->error ? 0 : output->buffer.length;
}

size_t output_flush(struct output *output)
{
	struct buffer *buffer = &output->buffer;

	if (!buffer->length)
		return 0;
	if (begin(output))
		output->error = errno;

	/* A sync flush keeps what was written readable after a crash. */
	size_t done = output->gzip ? write_compressed(output, Z_SYNC_FLUSH) : write_plain(output);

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
	create_release(&output->file);
	free(output->buffer.data);
	output->buffer = (struct buffer){};
}

int output_close(struct output *output)
{
	if (begin(output))
		return -1;
	output_flush(output);
	if (output->gzip)
		write_compressed(output, Z_FINISH);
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
