/* There are no memory samples on arm64, so nothing asks how large an object is. */
#include "memory/extent.h"

u64 extent_of_class(struct extents *extents UNUSED, struct words *words UNUSED,
		    const struct vtable_group *group UNUSED)
{
	return WORD_BYTES;
}
