/* The values and strings that perf's records are made of, read from untrusted bytes. */
#pragma once

#include "symbol/bytes.h"

/* NULL gives bytes that have failed already. */
static inline struct bytes bytes_of(const void *start, size_t size)
{
	const u8 *next = start ?: "";

	return (struct bytes){ .next = next, .end = next + (start ? size : 0), .failed = !start };
}

static inline size_t bytes_left(const struct bytes *bytes)
{
	return bytes->end - bytes->next;
}

/* The bytes must be aligned if the result is used. */
static inline const u64 *bytes_skip_words(struct bytes *bytes, u64 count)
{
	return (const void *)bytes_skip(bytes, MIN(count, UINT64_MAX / sizeof(u64)) * sizeof(u64));
}

/* The next `size` bytes, to be taken apart by themselves. */
static inline struct bytes bytes_part(struct bytes *bytes, u64 size)
{
	return bytes_of(bytes_skip(bytes, size), size);
}

static inline void bytes_copy(struct bytes *bytes, void *to, size_t size)
{
	const void *from = bytes_skip(bytes, size);

	if (from)
		memcpy(to, from, size);
	else
		memset(to, 0, size);
}

static inline u64 bytes_u64(struct bytes *bytes)
{
	return bytes_unsigned(bytes, sizeof(u64));
}

static inline u32 bytes_u32(struct bytes *bytes)
{
	return bytes_unsigned(bytes, sizeof(u32));
}

/* Text up to its zero byte. */
static inline const char *bytes_text(struct bytes *bytes)
{
	size_t length = strnlen((const char *)bytes->next, bytes_left(bytes));

	return (const char *)bytes_skip(bytes, length + 1) ?: "";
}

/* Text in a padded field whose size comes first. */
static inline const char *bytes_sized_text(struct bytes *bytes)
{
	struct bytes field = bytes_part(bytes, bytes_u32(bytes));
	const char *text = bytes_text(&field);

	bytes->failed |= field.failed;
	return text;
}
