/* There are no memory samples on arm64. */
#include "memory/base.h"

bool base_of_access(const struct type_question *question UNUSED, struct peek *base UNUSED,
		    bool *is_indexed UNUSED)
{
	return false;
}

size_t base_list_all(const struct type_question *question UNUSED,
		     struct peek all[FIRST_WORDS] UNUSED)
{
	return 0;
}
