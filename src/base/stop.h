/* The request to end a run: SIGINT, SIGTERM or SIGHUP. */
#pragma once

#include "base/util.h"

/*
 * From here on those signals only set a flag, and SIGPIPE is ignored. Once the flag is set, a
 * repeating timer interrupts any system call that blocks.
 */
void stop_catch_signals(void);

/* Returns the signal that asked, or 0. */
int stop_requested(void);

/* Has the signal handler call `hook`, which must be safe there. A NULL hook ends that. */
void stop_set_hook(void (*hook)(void *context), void *context);
