#include "base/input.h"

#include <errno.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "base/alloc.h"
#include "base/log.h"

#define HEAD_BYTES (64 * KIB)
#define RAW_BYTES (64 * KIB)
#define GZIP_MAGIC 0x8b1f

static int fail(const struct input *input, const char *reason)
{
	return log_error("cannot read %s: %s", input->name, reason);
}

static ssize_t read_some(struct input *input, void *bytes, size_t size)
{
	ssize_t got = TEMP_FAILURE_RETRY(read(input->fd, bytes, size));

	return got < 0 ? fail(input, strerror(errno)) : got;
}

static size_t raw_left(const struct input *input)
{
	return input->raw.length - input->raw_taken;
}

/* Reads until `wanted` raw bytes are at hand, or the file ends. */
static int fetch_raw(struct input *input, size_t wanted)
{
	struct buffer *raw = &input->raw;

	while (raw_left(input) < wanted) {
		buffer_drop_front(raw, input->raw_taken);
		input->raw_taken = 0;

		ssize_t got = read_some(input, buffer_reserve(raw, RAW_BYTES), RAW_BYTES);

		if (got <= 0)
			return (int)got;
		raw->length += got;
	}
	return 0;
}

static int begin_gzip(struct input *input)
{
	input->compression = COMPRESSION_GZIP;
	if (input->gzip)
		return inflateReset(input->gzip) == Z_OK ? 0 : fail(input, "zlib failed");
	input->gzip = xcalloc(1, sizeof(*input->gzip));
	return inflateInit2(input->gzip, MAX_WBITS + 16) == Z_OK ? 0 : fail(input, "out of memory");
}

static int begin_zstd(struct input *input)
{
	input->compression = COMPRESSION_ZSTD;
	if (!input->zstd)
		input->zstd = ZSTD_createDCtx();
	return input->zstd ? 0 : fail(input, "out of memory");
}

/* Files of either kind may have been joined, so each part is looked at by itself. */
static int begin_part(struct input *input)
{
	u32 magic = 0;

	if (fetch_raw(input, sizeof(magic)))
		return -1;
	memcpy(&magic, input->raw.data + input->raw_taken, MIN(raw_left(input), sizeof(magic)));
	if ((u16)magic == GZIP_MAGIC)
		return begin_gzip(input);
	if (magic == ZSTD_MAGICNUMBER ||
	    (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
		return begin_zstd(input);
	input->compression = COMPRESSION_NONE;
	return 0;
}

static ssize_t read_plain(struct input *input, void *bytes, size_t size)
{
	size_t held = MIN(raw_left(input), size);

	if (!held)
		return read_some(input, bytes, size);
	memcpy(bytes, input->raw.data + input->raw_taken, held);
	input->raw_taken += held;
	return (ssize_t)held;
}

static ssize_t inflate_some(struct input *input, void *bytes, size_t size)
{
	z_stream *stream = input->gzip;

	stream->next_in = (Bytef *)input->raw.data + input->raw_taken;
	stream->avail_in = raw_left(input);
	stream->next_out = bytes;
	stream->avail_out = MIN(size, UINT32_MAX);

	int result = inflate(stream, Z_NO_FLUSH);

	input->raw_taken = input->raw.length - stream->avail_in;
	if (result == Z_STREAM_END)
		input->compression = COMPRESSION_UNKNOWN;
	else if (result != Z_OK && result != Z_BUF_ERROR)
		return log_error("cannot read %s as gzip: %s", input->name,
				 stream->msg ?: zError(result));
	return stream->next_out - (Bytef *)bytes;
}

static ssize_t unzstd_some(struct input *input, void *bytes, size_t size)
{
	ZSTD_inBuffer from = { .src = input->raw.data,
			       .size = input->raw.length,
			       .pos = input->raw_taken };
	ZSTD_outBuffer to = { .dst = bytes, .size = size };
	size_t result = ZSTD_decompressStream(input->zstd, &to, &from);

	if (ZSTD_isError(result))
		return log_error("cannot read %s as zstd: %s", input->name,
				 ZSTD_getErrorName(result));
	input->raw_taken = from.pos;
	if (!result)
		input->compression = COMPRESSION_UNKNOWN;
	return (ssize_t)to.pos;
}

/* Returns 0 only at the end. */
static ssize_t read_decompressed(struct input *input, void *bytes, size_t size)
{
	while (!input->was_cut) {
		if (input->compression == COMPRESSION_UNKNOWN && begin_part(input))
			return -1;
		if (input->compression == COMPRESSION_NONE)
			return read_plain(input, bytes, size);
		if (fetch_raw(input, 1))
			return -1;

		bool has_ended = !raw_left(input);
		ssize_t got = input->compression == COMPRESSION_GZIP ?
				      inflate_some(input, bytes, size) :
				      unzstd_some(input, bytes, size);

		if (got)
			return got;
		input->was_cut = has_ended && input->compression != COMPRESSION_UNKNOWN;
	}
	return 0;
}

ssize_t input_read(struct input *input, void *bytes, size_t size)
{
	size_t done = MIN(input->head.length - input->head_taken, size);

	memmove(bytes, input->head.data + input->head_taken, done);
	input->head_taken += done;
	while (done < size) {
		ssize_t got = read_decompressed(input, (char *)bytes + done, size - done);

		if (got < 0)
			return -1;
		if (!got)
			break;
		done += got;
	}
	return (ssize_t)done;
}

int input_open(struct input *input, int fd, const char *name)
{
	struct stat status;
	bool is_whole_file =
		!fstat(fd, &status) && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0;

	*input = (struct input){ .name = name, .fd = fd, .plain_fd = -1 };

	ssize_t got = input_read(input, buffer_reserve(&input->head, HEAD_BYTES), HEAD_BYTES);

	if (got < 0)
		return -1;
	input->head.length = got;
	buffer_text(&input->head);
	if (is_whole_file && !input->gzip && !input->zstd)
		input->plain_fd = fd;
	return 0;
}

void input_close(struct input *input)
{
	if (input->gzip)
		inflateEnd(input->gzip);
	free(input->gzip);
	ZSTD_freeDCtx(input->zstd);
	free(input->head.data);
	free(input->raw.data);
	close_fd(&input->fd);
}
