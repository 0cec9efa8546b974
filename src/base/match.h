/* Names against lists of patterns. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>

/* The list ends with NULL. A NULL name is like none. */
static inline bool is_like_any(const char *name, const char *const *patterns)
{
	for (; name && *patterns; patterns++) {
		if (!fnmatch(*patterns, name, 0))
			return true;
	}
	return false;
}
