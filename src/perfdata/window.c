#include "perfdata/window.h"

#include "base/alloc.h"

static struct chunk *chunk_get(struct chunks *chunks)
{
	struct chunk *chunk = chunks->spare;

	if (chunk)
		chunks->spare = chunk->next_spare;
	else
		chunk = xrealloc(NULL, sizeof(*chunk) + CHUNK_BYTES);
	chunk->references = 1;
	chunks->used++;
	return chunk;
}

void chunk_put(struct chunks *chunks, struct chunk *chunk)
{
	if (!chunk || --chunk->references)
		return;
	chunk->next_spare = chunks->spare;
	chunks->spare = chunk;
	chunks->used--;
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

		if (length)
			memcpy(fresh->bytes, window_bytes(window), length);
		chunk_put(window->chunks, window->chunk);
		window->chunk = fresh;
		window->start = 0;
		window->end = length;
	}
	*size = CHUNK_BYTES - window->end;
	return window->chunk->bytes + window->end;
}
