/* The addresses that an entry covers, and those at which each of a variable's locations holds. */
#pragma once

#include "types/die.h"

struct ranges {
	u64 start, end;		 /* the current range, which may be empty */
	struct bytes expression; /* of a location */

	const struct dwarf_unit *unit;
	struct section *section; /* NULL when there is no list, or no more of it */
	u64 next, base;
	bool is_single, has_expressions;
};

struct ranges ranges_of_code(const struct die *die);

/* It is empty if the location is one expression, and no list. */
struct ranges ranges_of_location(const struct die *die);

/* Moves to the first range, or the next. */
bool ranges_next(struct ranges *ranges);
