/* Finds the direct calls of a function within its own binary. */
#pragma once

#include "probe/body.h"

struct addresses {
	ARRAY(u64) all;
};

/*
 * Returns the instructions that those calls come back to, where it is safe to probe them; or none,
 * if they are very many. The caller frees `all.items`.
 */
struct addresses callers_find_return_sites(const struct binary *binary, u64 function);

/* Whether a call, direct or not, comes just before `address`, and it is safe to probe there. */
bool callers_is_return_site(const struct binary *binary, u64 address);
