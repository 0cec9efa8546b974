/* Finds the allocators that a target uses, and the places to probe in them. */
#pragma once

#include "event/event.h"
#include "proc/target.h"

/* Gives the first of alloc and leaks its sites, which serve both. */
int allocators_resolve(struct event_list *events, const struct target *target);
