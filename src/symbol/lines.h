/* Source lines and inlined functions, from DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "base/table.h"
#include "symbol/spans.h"

#define MAX_INLINE_DEPTH 64

/* Set `dwarf` in a zeroed struct. Indexes are built on first use, one compile unit at a time. */
struct lines {
	Dwarf *dwarf;
	bool indexed;
	struct spans units;
	struct table functions_by_unit;
};

struct source_frame {
	const char *function; /* mangled; only for an inlined frame, and NULL if unknown */
	const char *file;
	u32 line;
};

/* Gives the inlined frames, innermost first, and then the real function's. Returns how many. */
size_t lines_find(struct lines *lines, u64 address, struct source_frame frames[MAX_INLINE_DEPTH]);
void lines_deinit(struct lines *lines);
