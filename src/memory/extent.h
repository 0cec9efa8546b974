/*
 * RTTI has no sizes, yet an object may merely be the first member of something larger. So this
 * finds how large a class must be: the size that its destructor passes to `operator delete`, or
 * else how far its virtual functions, and those that they pass the object to, reach into it.
 */
#pragma once

#include "memory/rtti.h"

/* What is known of one binary's functions. Zeroed, it is empty. */
struct extents {
	struct table by_function;
};

static inline void extents_deinit(struct extents *extents)
{
	table_clear(&extents->by_function, free);
}

struct class_size {
	u64 least;
	bool is_exact;
};

struct class_size extent_of_class(struct extents *extents, struct words *words,
				  const struct vtable_group *group);
