/* What the options imply, and which of them cannot go together. */
#pragma once

#include "cli/options.h"

/* Call it once they have all been read. */
int options_settle(struct options *options);
