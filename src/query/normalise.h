/* Rewrites a statement without its literals, so that it is safe to show and equal to its like. */
#pragma once

#include "base/buffer.h"
#include "query/lexer.h"

/* Replaces what `out` holds. It is left empty if the text does not begin as a statement does. */
void sql_normalise(const struct sql *sql, struct buffer *out);
