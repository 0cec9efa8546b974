/* A launched command, held back from exec until the events are live. */
#pragma once

#include "base/util.h"

struct command {
	char **argv;
	pid_t pid; /* 0 before the fork and once it is reaped */
	int gate;
};

/*
 * Forks. Call it before signals are caught and limits raised, which the command must not inherit.
 */
int command_prepare(struct command *command, char **argv, bool stdout_to_stderr);

/* Lets it exec. Returns 0, or the shell's status for a command that cannot run, once reported. */
int command_release(struct command *command);

/* Reaps a command that has exited, and returns its status as a shell would give it. */
int command_wait(struct command *command);

/* Ends a command that has outlived the run, as perf does: with SIGTERM. */
void command_terminate(struct command *command, int pidfd);
