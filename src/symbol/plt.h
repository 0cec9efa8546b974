/* Names the stubs through which a binary calls into libraries. */
#pragma once

#include "symbol/elf.h"

/* Adds a span for each stub, named after the function that it calls, or with a NULL name. */
void plt_add_stubs(Elf *elf, const struct spans *functions, struct spans *stubs);
