/* Gives each -o its format, and checks that the other options can act on them. */
#pragma once

#include "cli/options.h"

int outputs_settle(struct options *options);
