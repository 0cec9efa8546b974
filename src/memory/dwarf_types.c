#include "memory/dwarf_types.h"

struct dwarf_types *dwarf_types_create(void)
{
	return NULL;
}

void dwarf_types_destroy(struct dwarf_types *state UNUSED)
{
}

bool dwarf_types_describe(struct dwarf_types *state UNUSED,
			  const struct type_question *question UNUSED,
			  struct data_type *answer UNUSED)
{
	return false;
}
