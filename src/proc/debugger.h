/* Finds debuggers, with which neither an instruction nor a debug register can safely be shared. */
#pragma once

#include "proc/target.h"

struct debugged {
	u32 pid, tracer; /* both are 0 if there is none */
};

/* Returns the process that traces a thread, or 0. */
u32 debugger_of_thread(u32 tid);

/* Looks among the processes that are in the target now. */
struct debugged debugger_in_target(const struct target *target);

/* Looks among all the processes that have the file mapped as code. */
struct debugged debugger_among_users(const char *path);
