/* The programs that follow waits, as far as they depend on what this kernel offers. */
#pragma once

#include "capture/program.h"

/* Between configuring the object and loading it. Without off-cpu these do nothing. */
int wait_hooks_choose(struct program *program, const struct program_options *options);
int wait_hooks_attach(struct program *program);
