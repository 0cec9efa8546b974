/* Strict parsers for numbers that people type. Each returns false unless all of `text` is used. */
#pragma once

#include "base/util.h"

/* Decimal, or hex after 0x. */
bool parse_u64(const char *text, u64 *value);

/* A decimal number above 0, such as 2 or 0.25. */
bool parse_factor(const char *text, double *factor);

/* A number with ns, us, ms, s, m, h or d; seconds when it has no unit. */
bool parse_duration(const char *text, u64 *ns);

/* A number of bytes, with an optional K, M or G. */
bool parse_size(const char *text, u64 *bytes);
