/* What to tell a user who has named a key or a field that the samples do not have. */
#pragma once

#include "model/filter.h"

/* `source` ends the words "no sample", as in "of these events". `fields` are those that exist. */
void report_missing_key(const struct key_use *use, const char *source, const struct pool *fields);

/* Says that a format needs calls or waits, and that there is none `source`. */
void report_missing_lengths(const char *format, const char *source);
