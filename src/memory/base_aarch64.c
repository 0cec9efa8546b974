/* There are no memory samples on arm64. */
#include "memory/base.h"

bool base_of_access(const struct type_question *question UNUSED, struct peek *base UNUSED)
{
	return false;
}
