/* Finds the USDT probes that events name, in the binaries as the target sees them. */
#pragma once

#include "event/event.h"
#include "proc/target.h"

/* Replaces each usdt: event with one for each probe that it matches. */
int usdt_resolve(struct event_list *events, const struct target *target);

/* Visits the probes of FILE or FILE:[PROVIDER:]NAME on this machine, with their arguments. */
int usdt_list(const char *wanted, name_visitor *visit, void *context);
