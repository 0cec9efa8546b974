/* The bytes of a file or a pipe, with gzip and zstd undone. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum compression {
	COMPRESSION_UNKNOWN, /* at the start, and after each gzip member or zstd frame */
	COMPRESSION_NONE,
	COMPRESSION_GZIP,
	COMPRESSION_ZSTD
};

struct input {
	const char *name; /* for messages */
	/* The first 64 KB or fewer, and a zero byte. input_read() begins with them. */
	struct buffer head;
	/* If the input is all of a regular file, not compressed: for pread() or mmap(). Else -1. */
	int plain_fd;
	bool was_cut; /* it ended inside compressed data */

	/* The rest is private. */
	int fd;
	enum compression compression;
	struct buffer raw;
	size_t head_taken, raw_taken;
	struct z_stream_s *gzip;
	struct ZSTD_DCtx_s *zstd;
};

/* Takes over `fd`, and reads the head. Call input_close() even if it fails. */
int input_open(struct input *input, int fd, const char *name);

/* Returns how much it read, which is less than `size` only at the end; or -1, once reported. */
ssize_t input_read(struct input *input, void *bytes, size_t size);

void input_close(struct input *input);
