/* Refuses options that cannot act on a run's events. */
#pragma once

#include "cli/options.h"

/* run_prepare(), and then the checks. No file is touched. Returns an exit status. */
int prepare_applicable_run(struct run *run, const struct options *options);
