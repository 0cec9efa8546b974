/* C++ and Rust names. */
#pragma once

/* Returns the readable name, without parameters or symbol version, to be freed. */
char *demangle(const char *symbol);
