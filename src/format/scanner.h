/*
 * Pulls JSON values from text in memory, in place. Once it has failed, every call returns at once
 * with nothing, so callers check only at the end.
 */
#pragma once

#include "base/buffer.h"

#define SCANNER_PADDING 64

struct scanner {
	const char *at, *end; /* SCANNER_PADDING zero bytes must follow `end` */
	u64 line;
	const char *problem; /* NULL while all is well; `at` then stays where it went wrong */
	char *strings;	     /* decoded strings go here; it needs as much room as the text */
};

/* Whether the problem is only that the text ended, or turned to zeros, too soon. */
bool scan_ran_out(const struct scanner *scanner);
void scan_fail(struct scanner *scanner, const char *problem);

/* Skips white space, and returns the next character without taking it; 0 after a failure. */
char scan_peek_slowly(struct scanner *scanner);

static inline char scan_peek(struct scanner *scanner)
{
	if ((u8)*scanner->at > ' ' && !scanner->problem)
		return *scanner->at;
	return scan_peek_slowly(scanner);
}

/*
 * Steps through an array or an object: `for (bool first = true; scan_next(s, '[', &first);)`.
 * It takes the opening and closing brackets and the commas.
 */
bool scan_next_slowly(struct scanner *scanner, char opening, bool *first);

static inline bool scan_next(struct scanner *scanner, char opening, bool *first)
{
	if (*first || *scanner->at != ',' || scanner->problem)
		return scan_next_slowly(scanner, opening, first);
	scanner->at++;
	return true;
}

/* Takes a key and its colon. Never returns NULL. */
const char *scan_key(struct scanner *scanner);

/* Takes the key and its colon if they come next, written just so. `quoted` is like "\"time\":". */
static inline bool scan_expected_key(struct scanner *scanner, const char *quoted, size_t length)
{
	bool matches = !memcmp(scanner->at, quoted, length);

	scanner->at += matches ? length : 0;
	return matches;
}

/* These take null for "nothing", and then return NULL or 0. */
const char *scan_string(struct scanner *scanner);
u64 scan_unsigned(struct scanner *scanner);
u64 scan_hex(struct scanner *scanner);
u64 scan_seconds(struct scanner *scanner); /* as nanoseconds, rounded to the microsecond */
bool scan_bool(struct scanner *scanner);
bool scan_null(struct scanner *scanner);

/* Takes any number. Returns false if it is not a whole one that fits. */
bool scan_integer(struct scanner *scanner, u64 *magnitude, bool *is_negative);

void scan_skip(struct scanner *scanner);
