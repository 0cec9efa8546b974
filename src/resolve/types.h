/* --types: asks each source of types in turn. */
#pragma once

#include "memory/typed.h"

#define TYPE_KEYS 3

/* Zeroed, it is ready. */
struct types {
	struct dwarf_types *dwarf;
	struct classes *classes;
};

void types_deinit(struct types *types);

/* Gives the keys "type", "member" and "type_source", which are null if no source knows. */
void types_describe(struct types *types, const struct type_question *question,
		    struct field keys[TYPE_KEYS]);
