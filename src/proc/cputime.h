/* The CPU time that the kernel has charged to a target. */
#pragma once

#include "proc/target.h"

/* Returns false once that cannot be told, as when a process that was named has been reaped. */
bool cputime_of_target(const struct target *target, u64 *ns);

/* Descendants whose parents do not wait for them take their time with them when they exit. */
static inline bool cputime_may_fall_short(const struct target *target)
{
	return target->follows_children || target->mode == FILTER_ALL;
}
