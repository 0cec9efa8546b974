/* Reads vtables and type_info objects, as the Itanium C++ ABI lays them out. */
#pragma once

#include "symbol/words.h"

/* The two words before the place that an object points to: offset-to-top, and the type_info. */
#define VTABLE_HEADER_BYTES ((u64)2 * WORD_BYTES)
#define VTABLE_PREFIX "_ZTV"

struct virtual_function {
	u64 address;
	u64 this_offset; /* of the part of the object that it is called with */
};

/* A class's vtables lie in a row: the primary one, and one for each further base. */
struct vtable_group {
	char *name;	/* the qualified name of the class */
	u64 start, end; /* without a symbol, `start` is that of the first header */
	ARRAY(struct vtable_part {
		u64 address_point;
		u64 offset; /* of the base within the complete object */
	}) parts;
	ARRAY(struct virtual_function) functions; /* those that are in this file */
};

/* Returns the `start` of the group that may hold an address, or 0 if none does. */
u64 rtti_find_group(struct words *words, u64 address);

/* Fills a zeroed group. Its name stays NULL if there is none at `start`. */
void rtti_read_group(struct words *words, u64 start, struct vtable_group *group);
void vtable_group_deinit(struct vtable_group *group);
