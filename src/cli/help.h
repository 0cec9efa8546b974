/* The text of --help. */
#pragma once

#include <stdio.h>

#include "cli/options.h"

void help_print(enum subcommand command, FILE *stream);
