/* What lies at an offset in a type. */
#pragma once

#include "types/type.h"

/* `offset` bytes into an object, plus an unknown multiple of `stride`, as an index adds. */
struct position {
	struct type *type;
	s32 offset, stride;
	bool is_alone; /* the object is a variable, and so no element of a longer array */
};

/* What an instruction takes the bytes for. A move takes them for anything. */
enum usage {
	USED_AS_ANYTHING,
	USED_AS_INTEGER,
	USED_AS_FLOAT
};

enum fit {
	FIT_UNKNOWN,
	FITS,
	MISFIT /* no access to such an object would look like this */
};

struct touched {
	struct type *type;   /* the outermost that is no array */
	struct type *scalar; /* if the access is to exactly one */
};

/* Adds the member's name to `path`, which may be NULL. */
enum fit layout_find(struct position at, s64 size, enum usage usage, struct touched *touched,
		     struct buffer *path);

/* Whether the object that `inner` is in is a part of `outer`'s, if both are the same address. */
bool layout_contains(struct position outer, struct position inner);

/* Whether both offsets are in one array of the type's. */
bool layout_in_one_array(struct type *type, s64 a, s64 b);

/* Moves to the member or element that the position is in. Fails at a union or a scalar. */
bool layout_descend(struct position *at);
