/* Each command returns the exit status. */
#pragma once

#include "cli/options.h"

int record_command(struct options *options);
int list_command(struct options *options);
