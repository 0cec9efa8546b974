#include "base/escape.h"

#define REPLACEMENT "\xef\xbf\xbd"

/*
 * Returns the length of the character at `bytes`, or 0 if it is not UTF-8. mbrtowc() depends on
 * the locale and accepts values beyond Unicode, which strict JSON readers refuse.
 */
static size_t decode_utf8(const u8 *bytes, size_t available, u32 *code)
{
	static const u32 smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;

	*code = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > available)
		return 0;
	*code &= 0x7f >> length;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3f);
	}
	if (*code < smallest[length] || *code > 0x10ffff || (*code >= 0xd800 && *code < 0xe000))
		return 0;
	return length;
}

/* C1 codes count: terminals obey them, and JSON is often read on a terminal. */
static bool is_control(u32 code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0);
}

static char *spell_control(char *out, u32 code, enum escape_style style)
{
	static const char digits[] = "0123456789abcdef";

	out = stpcpy(out, style <= ESCAPE_SCRIPT ? "\\u00" : "\\x");
	*out++ = digits[code >> 4];
	*out++ = digits[code & 15];
	return out;
}

/* Whether a printable ASCII character is special in any style. */
static bool is_markup(u32 code)
{
	return code == '"' || code == '\\' || code == '<' || code == '>' || code == '&';
}

static char *spell_markup(char *out, char character, enum escape_style style)
{
	bool is_quoting = character == '"' || character == '\\';

	if (style == ESCAPE_XML && character != '\\')
		return stpcpy(out, character == '"' ? "&quot;" :
				   character == '&' ? "&amp;" :
				   character == '<' ? "&lt;" :
						      "&gt;");
	if (style == ESCAPE_SCRIPT && !is_quoting)
		return spell_control(out, character, style);
	if (style <= ESCAPE_SCRIPT && is_quoting)
		*out++ = '\\';
	*out = character;
	return out + 1;
}

/* Copies eight bytes, and returns whether all are printable ASCII and none is markup. */
static bool copy_if_plain(char *out, const u8 *bytes)
{
	typedef signed char eight __attribute__((vector_size(8)));
	eight text;

	memcpy(&text, bytes, sizeof(text));
	memcpy(out, &text, sizeof(text));
	return !(u64)((text < ' ') | (text == 0x7f) | (text == '"') | (text == '\\') |
		      (text == '<') | (text == '>') | (text == '&'));
}

char *escape(char *out, const char *text, size_t length, enum escape_style style)
{
	const u8 *next = (const u8 *)text, *end = next + length;

	while (next < end) {
		if (end - next >= (long)sizeof(u64) && copy_if_plain(out, next)) {
			out += sizeof(u64);
			next += sizeof(u64);
			continue;
		}
		if (*next >= ' ' && *next < 0x7f && !is_markup(*next)) {
			*out++ = (char)*next++;
			continue;
		}

		u32 code;
		size_t size = decode_utf8(next, end - next, &code);

		/* XML has no U+FFFE or U+FFFF. */
		if (!size || (style == ESCAPE_XML && (code | 1) == 0xffff))
			out = stpcpy(out, REPLACEMENT);
		else if (is_control(code))
			out = spell_control(out, code, style);
		else if (is_markup(code))
			out = spell_markup(out, (char)code, style);
		else
			out = mempcpy(out, next, size);
		next += size ?: 1;
	}
	return out;
}
