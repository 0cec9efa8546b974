/* Finds the functions of a binary that a name or a pattern stands for. */
#pragma once

#include "probe/body.h"

struct found_function {
	char *name; /* as samples show it, so overloads have the same */
	u64 address;
	bool is_go;
};

/* Sorted by name. */
struct found_functions {
	ARRAY(struct found_function) all;
};

static inline bool is_pattern(const char *name)
{
	return strpbrk(name, "*?");
}

/*
 * Takes a symbol, a demangled name, a pattern with * and ?, or an address. An ifunc stands for each
 * of its implementations. It fails, with the nearest names, if nothing is found.
 */
int functions_find(struct found_functions *found, const struct binary *binary, const char *wanted);
void functions_deinit(struct found_functions *found);
