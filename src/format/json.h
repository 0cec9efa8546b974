/* JSON lines: one object for each sample, each standing alone. */
#pragma once

#include "format/writer.h"

extern const struct format json_format;

/* Adds a quoted string, or null. */
void json_add_string(struct buffer *out, const char *text);
