/*
 * The unread part of a stream of records. It is kept in chunks, so that a record can wait for its
 * turn where it was read, without being copied.
 */
#pragma once

#include "perfdata/layout.h"

#define CHUNK_BYTES (512 * KIB)

struct chunk {
	struct chunk *next_spare;
	size_t references;
	u8 *bytes;
	size_t mapped_size; /* 0 if the bytes follow the chunk */
};

/* Zeroed, it is empty. */
struct chunks {
	struct chunk *spare;
	size_t used;
};

void chunk_put(struct chunks *chunks, struct chunk *chunk);
/* Every chunk must have been put. */
void chunks_deinit(struct chunks *chunks);

/* Set `chunks` in a zeroed struct. */
struct window {
	struct chunks *chunks;
	struct chunk *chunk;
	size_t start, end;
};

void window_deinit(struct window *window);

static inline size_t window_length(const struct window *window)
{
	return window->end - window->start;
}

static inline u8 *window_bytes(const struct window *window)
{
	return window->chunk->bytes + window->start;
}

/* Returns where more can be put, to be added to `end`. Less than a record must be unread. */
u8 *window_room(struct window *window, size_t *size);

/*
 * In place of reading: maps more of a file, from `offset`, where the window ends, up to at most
 * `end`. Returns how much it added, or -1 with errno set.
 */
ssize_t window_map(struct window *window, int fd, u64 offset, u64 end);
