/* Reads DWARF's numbers from untrusted bytes. Past the end, it gives zeros and sets `failed`. */
#pragma once

#include "base/util.h"

struct bytes {
	const u8 *next, *end;
	bool failed;
};

static inline bool bytes_remain(const struct bytes *bytes)
{
	return !bytes->failed && bytes->next < bytes->end;
}

/* Returns where the skipped bytes start, or NULL. */
static inline const u8 *bytes_skip(struct bytes *bytes, u64 count)
{
	if (bytes->next > bytes->end || count > (u64)(bytes->end - bytes->next)) {
		bytes->failed = true;
		return NULL;
	}
	bytes->next += count;
	return bytes->next - count;
}

/* `size` is from 1 to 8. */
static inline u64 bytes_unsigned(struct bytes *bytes, size_t size)
{
	const u8 *start = bytes_skip(bytes, size);
	u64 value = 0;

	if (start)
		memcpy(&value, start, size);
	return value;
}

static inline u64 sign_extend(u64 value, u32 bits)
{
	return bits >= 64 ? value : (u64)((s64)(value << (64 - bits)) >> (64 - bits));
}

static inline u64 bytes_signed(struct bytes *bytes, size_t size)
{
	return sign_extend(bytes_unsigned(bytes, size), 8 * size);
}

static inline u64 bytes_leb128(struct bytes *bytes, bool is_signed)
{
	u64 value = 0;

	for (u32 shift = 0; shift < 64; shift += 7) {
		u64 byte = bytes_unsigned(bytes, 1);

		value |= (byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return is_signed ? sign_extend(value, shift + 7) : value;
	}
	bytes->failed = true;
	return 0;
}

static inline u64 bytes_uleb128(struct bytes *bytes)
{
	return bytes_leb128(bytes, false);
}

static inline u64 bytes_sleb128(struct bytes *bytes)
{
	return bytes_leb128(bytes, true);
}
