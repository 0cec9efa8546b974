/* JSON's strings, for whatever else writes JSON. */
#pragma once

#include "base/buffer.h"

/* Adds a quoted string, or null. */
void json_add_string(struct buffer *out, const char *text);
