#include "memory/classes.h"

struct classes *classes_create(void)
{
	return NULL;
}

void classes_destroy(struct classes *state UNUSED)
{
}

bool classes_describe(struct classes *state UNUSED, const struct type_question *question UNUSED,
		      struct data_type *answer UNUSED)
{
	return false;
}
