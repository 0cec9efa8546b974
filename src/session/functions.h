/* Finds the functions that probes name, and where the probes must go. */
#pragma once

#include "event/event.h"
#include "proc/target.h"

/* Past this, the kernel would take minutes to remove the probes on some versions. */
#define MAX_PROBED_FUNCTIONS 200

/* Gives each probe its sites. An event whose pattern matches several names becomes one for each. */
int functions_resolve(struct event_list *events, const struct target *target);
