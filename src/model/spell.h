/* Values as plain text. The text is still untrusted, and needs escaping. */
#pragma once

#include "base/buffer.h"
#include "model/sample.h"

#define UNKNOWN_NAME "[unknown]"

/* jq, like JavaScript, rounds integers beyond this, so JSON has them as hex strings. */
#define MAX_EXACT_INTEGER ((u64)1 << 53)

static inline bool field_is_exact_integer(const struct field *field)
{
	if (field->type == FIELD_SIGNED)
		return field->number + MAX_EXACT_INTEGER <= 2 * MAX_EXACT_INTEGER;
	return field->type == FIELD_UNSIGNED && field->number <= MAX_EXACT_INTEGER;
}

/* Numbers are spelled as JSON has them, so that a saved sample reads as the live one did. */
void spell_field(struct buffer *out, const struct field *field);

/* "ENOENT", if the field is the result of a system call that failed; otherwise NULL. */
const char *error_name_of(const struct event_label *event, const struct field *field);

/* The function's name. An unnamed one is told by its file and, if known, where it starts. */
void spell_function(struct buffer *out, const struct place *place);
