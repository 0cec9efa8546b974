/* Arrays that go by a number, and grow as higher numbers come. */
#pragma once

#include "base/alloc.h"

/* Returns the item at `index`, after adding zeroed ones if need be. It reads its arguments twice.
 */
#define array_reach(array, index)                                          \
	({                                                                 \
		while ((array)->count <= (index))                          \
			array_push(array, (typeof(*(array)->items)){ 0 }); \
		&(array)->items[index];                                    \
	})
