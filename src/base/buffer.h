/* A growing byte buffer with number formatting that needs no printf. A zeroed buffer is empty. */
#pragma once

#include "base/escape.h"

struct buffer {
	char *data;
	size_t length, capacity;
};

void buffer_grow(struct buffer *buffer, size_t room);

/* Returns the end of the content, with `room` bytes behind it. Finish with buffer_commit(). */
static inline char *buffer_reserve(struct buffer *buffer, size_t room)
{
	if (buffer->capacity - buffer->length <= room)
		buffer_grow(buffer, room);
	return buffer->data + buffer->length;
}

static inline void buffer_commit(struct buffer *buffer, const char *end)
{
	buffer->length = end - buffer->data;
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
	if (length)
		memcpy(buffer_reserve(buffer, length), bytes, length);
	buffer->length += length;
}

/* Inlined, so that a literal's length is known when compiling. */
static inline __attribute__((always_inline)) void buffer_add_text(struct buffer *buffer,
								  const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

static inline void buffer_add_char(struct buffer *buffer, char character)
{
	buffer_add(buffer, &character, 1);
}

/* Removes the first `length` bytes. */
void buffer_drop_front(struct buffer *buffer, size_t length);

void buffer_add_unsigned(struct buffer *buffer, u64 value);
void buffer_add_signed(struct buffer *buffer, s64 value);
/* Lower case, with no prefix. */
void buffer_add_hex(struct buffer *buffer, u64 value);
/* Nanoseconds as seconds with six decimals, and as the point and those decimals alone. */
void buffer_add_seconds(struct buffer *buffer, u64 ns);
void buffer_add_microseconds(struct buffer *buffer, u64 ns);
void buffer_add_escaped(struct buffer *buffer, const char *text, size_t length,
			enum escape_style style);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);

/* The content as a C string, valid until the buffer next changes. */
char *buffer_text(struct buffer *buffer);
