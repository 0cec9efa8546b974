#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"

#define EIGHT_DIGITS 100000000

void buffer_grow(struct buffer *buffer, size_t room)
{
	buffer->data = array_grow(buffer->data, &buffer->capacity, buffer->length + room + 1, 1);
}

void buffer_drop_front(struct buffer *buffer, size_t length)
{
	buffer->length -= length;
	if (length)
		memmove(buffer->data, buffer->data + length, buffer->length);
}

/* Spells a number below 10^8 as eight digits, all at once: by halves, quarters and eighths. */
static u64 spell_decimal(u32 value)
{
	u64 halves = value / 10000 | (u64)(value % 10000) << 32;
	u64 hundreds = halves * 10486 >> 20 & 0x0000007f0000007f;
	u64 quarters = hundreds | (halves - hundreds * 100) << 16;
	u64 tens = quarters * 103 >> 10 & 0x000f000f000f000f;

	return tens | (quarters - tens * 10) << 8;
}

static void add_digits(struct buffer *buffer, u64 digits, size_t count)
{
	u64 text = (digits + 0x3030303030303030) >> 8 * (sizeof(text) - count);

	memcpy(buffer_reserve(buffer, sizeof(text)), &text, sizeof(text));
	buffer->length += count;
}

void buffer_add_unsigned(struct buffer *buffer, u64 value)
{
	if (value < 10) {
		buffer_add_char(buffer, (char)('0' + value));
	} else if (value < EIGHT_DIGITS) {
		u64 digits = spell_decimal(value);

		add_digits(buffer, digits, sizeof(digits) - __builtin_ctzl(digits) / 8);
	} else {
		buffer_add_unsigned(buffer, value / EIGHT_DIGITS);
		add_digits(buffer, spell_decimal(value % EIGHT_DIGITS), 8);
	}
}

void buffer_add_signed(struct buffer *buffer, s64 value)
{
	if (value < 0)
		buffer_add_char(buffer, '-');
	buffer_add_unsigned(buffer, value < 0 ? -(u64)value : (u64)value);
}

/* Spreads the eight nibbles of `value` over eight bytes, the highest first, and spells them. */
static u64 spell_hex(u32 value)
{
	u64 nibbles = value;

	nibbles = (nibbles | nibbles << 16) & 0x0000ffff0000ffff;
	nibbles = (nibbles | nibbles << 8) & 0x00ff00ff00ff00ff;
	nibbles = (nibbles | nibbles << 4) & 0x0f0f0f0f0f0f0f0f;

	u64 letters = (nibbles + 0x0606060606060606) >> 4 & 0x0101010101010101;

	return htobe64(nibbles + 0x3030303030303030 + letters * ('a' - '0' - 10));
}

void buffer_add_hex(struct buffer *buffer, u64 value)
{
	int leading_zeros = __builtin_clzl(value | 1) / 4;
	u64 aligned = value << leading_zeros * 4;
	u64 digits[] = { spell_hex(aligned >> 32), spell_hex(aligned) };

	memcpy(buffer_reserve(buffer, sizeof(digits)), digits, sizeof(digits));
	buffer->length += sizeof(digits) - leading_zeros;
}

void buffer_add_seconds(struct buffer *buffer, u64 ns)
{
	buffer_add_unsigned(buffer, ns / NS_PER_SEC);
	buffer_add_microseconds(buffer, ns);
}

void buffer_add_microseconds(struct buffer *buffer, u64 ns)
{
	buffer_add_char(buffer, '.');
	add_digits(buffer, spell_decimal(ns % NS_PER_SEC / NS_PER_US), 6);
}

void buffer_add_escaped(struct buffer *buffer, const char *text, size_t length,
			enum escape_style style)
{
	char *out = buffer_reserve(buffer, ESCAPED_SIZE(length));

	buffer_commit(buffer, escape(out, text, length, style));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	for (size_t room = 128;;) {
		va_list args;

		va_start(args, format);
		size_t length = vsnprintf(buffer_reserve(buffer, room), room, format, args);
		va_end(args);
		if (length < room) {
			buffer->length += length;
			return;
		}
		room = length + 1;
	}
}

char *buffer_text(struct buffer *buffer)
{
	*buffer_reserve(buffer, 1) = '\0';
	return buffer->data;
}
