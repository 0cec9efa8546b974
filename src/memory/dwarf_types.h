/* The type and member that an access touched, from DWARF. */
#pragma once

#include "memory/typed.h"

struct dwarf_types;

struct dwarf_types *dwarf_types_create(void);
void dwarf_types_destroy(struct dwarf_types *state);

/* Returns false if it does not know. */
bool dwarf_types_describe(struct dwarf_types *state, const struct type_question *question,
			  struct data_type *answer);
