/*
 * Hears of CPUs that come online. Events from before a CPU went offline stay dead when it returns.
 */
#pragma once

#include "base/cpus.h"

/* Returns a non-blocking socket for the kernel's device events, or -1. */
int hotplug_open(void);

/* Adds the CPUs that have come online since the last call. Returns whether there were any. */
bool hotplug_read(int socket, struct cpus *arrived);
