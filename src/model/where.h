/* The expression of --where, as a tree that anyone may walk. */
#pragma once

#include "model/selector.h"

enum where_kind {
	WHERE_COMPARE,
	WHERE_AND,
	WHERE_OR
};

enum where_operator {
	WHERE_EQUAL,
	WHERE_NOT_EQUAL,
	WHERE_LESS,
	WHERE_LESS_OR_EQUAL,
	WHERE_GREATER,
	WHERE_GREATER_OR_EQUAL,
	WHERE_MATCHES /* a wildcard, so its value is never a number */
};

/*
 * A comparison is false if the sample lacks the key, or has it as null. Numbers compare by their
 * true values, so an unsigned field is above every negative number; only a FIELD_HEX one, which
 * has no sign of its own, is read as signed beside a negative number. Text that spells a number
 * compares as that number.
 */
struct where_comparison {
	const char *key;   /* the name in the table of keys: "period", or "fields" for any field */
	const char *field; /* the name within `key`, such as "ret"; NULL for a plain key */
	enum where_operator op;
	const char *text; /* the value as it was typed, without its quotes */
	bool is_number;
	bool is_negative;	  /* `number` is then an s64 */
	u64 number;		  /* times are in nanoseconds, and sizes in bytes */
	struct selector selector; /* finds `key` and `field` in a sample */
	u32 position;		  /* of the name in the expression, from 1 */
};

struct where {
	enum where_kind kind;
	struct where *left, *right;	    /* of WHERE_AND and WHERE_OR */
	struct where_comparison comparison; /* of WHERE_COMPARE */
};

/* Sets `*where`, or if it is set already, joins the expression to it with &&. */
int where_parse(struct where **where, const char *text);
void where_destroy(struct where *where);

/* Zeroed, it is ready. */
struct where_scratch {
	struct buffer value, text;
};

static inline void where_scratch_deinit(struct where_scratch *scratch)
{
	free(scratch->value.data);
	free(scratch->text.data);
}

/* The keys of a frame are those of the sample's own. */
bool where_holds(const struct where *where, const struct sample *sample,
		 struct where_scratch *scratch);

/* A name such as operator[] also matches itself. */
bool wildcard_matches(const char *pattern, const char *text);
