/*
 * Messages on standard error, one line each, with control characters escaped.
 *
 * The error convention: the function that knows the context reports once with log_error() and
 * returns -1; its callers only pass the -1 on.
 */
#pragma once

#include "base/util.h"

PRINTF_LIKE(1) void log_note(const char *format, ...);

#define log_error(...) (log_note(__VA_ARGS__), -1)
