/* Finds the functions that probes name, and where the probes must go. */
#pragma once

#include "event/event.h"
#include "probe/exits.h"
#include "proc/target.h"

/* Past this, the kernel would take minutes to remove the probes on some versions. */
#define MAX_PROBED_FUNCTIONS 200

/*
 * Gives each probe its sites, USDT ones too. An event whose pattern matches several names becomes
 * one for each.
 */
int functions_resolve(struct event_list *events, const struct target *target);

/* The address that a return probe plants would mislead other events' stacks, and other calls. */
bool functions_may_replace_returns(const struct event_list *events);

void functions_add_sites(struct event *event, const struct binary *binary,
			 const struct probe_points *points, u32 function);
