#include "perfdata/window.h"

#include <sys/mman.h>

#include "base/alloc.h"

static struct chunk *chunk_get(struct chunks *chunks)
{
	struct chunk *chunk = chunks->spare;

	if (chunk)
		chunks->spare = chunk->next_spare;
	else
		chunk = xrealloc(NULL, sizeof(*chunk) + CHUNK_BYTES);
	*chunk = (struct chunk){ .references = 1, .bytes = (u8 *)(chunk + 1) };
	chunks->used++;
	return chunk;
}

void chunk_put(struct chunks *chunks, struct chunk *chunk)
{
	if (!chunk || --chunk->references)
		return;
	chunks->used--;
	if (chunk->mapped_size) {
		munmap(chunk->bytes, chunk->mapped_size);
		free(chunk);
		return;
	}
	chunk->next_spare = chunks->spare;
	chunks->spare = chunk;
}

void chunks_deinit(struct chunks *chunks)
{
	for (struct chunk *chunk = chunks->spare, *next; chunk; chunk = next) {
		next = chunk->next_spare;
		free(chunk);
	}
}

void window_deinit(struct window *window)
{
	chunk_put(window->chunks, window->chunk);
}

u8 *window_room(struct window *window, size_t *size)
{
	if (!window->chunk || window->end == CHUNK_BYTES) {
		struct chunk *fresh = chunk_get(window->chunks);
		size_t length = window_length(window);

		if (window->chunk)
			memcpy(fresh->bytes, window_bytes(window), length);
		chunk_put(window->chunks, window->chunk);
		window->chunk = fresh;
		window->start = 0;
		window->end = length;
	}
	*size = CHUNK_BYTES - window->end;
	return window->chunk->bytes + window->end;
}

ssize_t window_map(struct window *window, int fd, u64 offset, u64 end)
{
	if (offset >= end)
		return 0;

	u64 unread = offset - window_length(window), first = unread - unread % getpagesize();
	size_t size = MIN(CHUNK_BYTES, end - first);
	/* Records are moved in place to align them. */
	u8 *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, (off_t)first);

	if (bytes == MAP_FAILED)
		return -1;

	const struct chunk chunk = { .references = 1, .bytes = bytes, .mapped_size = size };

	chunk_put(window->chunks, window->chunk);
	window->chunks->used++;
	window->chunk = xclone(&chunk, sizeof(chunk));
	window->start = unread - first;
	window->end = size;
	return (ssize_t)(first + size - offset);
}
