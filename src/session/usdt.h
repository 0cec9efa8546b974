/* Finds the USDT probes that events name, in the binaries as the target sees them. */
#pragma once

#include "event/event.h"
#include "proc/target.h"

/* Appends an event for each probe that a usdt: event matches. */
int usdt_add_events(struct event_list *list, const struct event *typed,
		    const struct target *target);

/* Visits the probes of FILE or FILE:[PROVIDER:]NAME on this machine, with their arguments. */
int usdt_list(const char *wanted, name_visitor *visit, void *context);
