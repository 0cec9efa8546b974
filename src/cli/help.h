/* The text of --help. */
#pragma once

#include "cli/options.h"

const char *help_text(enum subcommand command);
