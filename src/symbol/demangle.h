/* C++ and Rust names. */
#pragma once

#include "base/table.h"

/* Returns the readable name, without parameters or symbol version, to be freed. */
char *demangle(const char *symbol);

/* The same, kept in `names` by the symbol's address, which must not move. Passes NULL through. */
const char *demangle_once(struct table *names, const char *symbol, bool is_stub);
