/* There are no memory samples on arm64, so nothing asks how large an object is. */
#include "memory/extent.h"

struct class_size extent_of_class(struct extents *extents UNUSED, struct words *words UNUSED,
				  const struct vtable_group *group UNUSED)
{
	return (struct class_size){ .least = WORD_BYTES };
}
