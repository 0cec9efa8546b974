/* Makes untrusted bytes safe to show. In every style, bytes that are not UTF-8 become U+FFFD. */
#pragma once

#include "base/util.h"

enum escape_style {
	ESCAPE_JSON,	 /* the inside of a JSON string */
	ESCAPE_SCRIPT,	 /* the same, within an HTML script element */
	ESCAPE_XML,	 /* text or an attribute; control characters as for a terminal */
	ESCAPE_TERMINAL, /* control characters are spelled \xNN */
};

/* Room for the worst case and a terminator. */
#define ESCAPED_SIZE(length) (6 * (length) + 1)

/* Writes to `out`, with no terminator, and returns the end. */
char *escape(char *out, const char *text, size_t length, enum escape_style style);
