/* Carries types along every path through a function, until what is known no longer changes. */
#pragma once

#include "types/state.h"

struct typed_access {
	u64 address; /* of the instruction */
	struct position at;
	u16 size;
};

struct typed_accesses {
	ARRAY(struct typed_access) all;
};

/* Adds those of a function's accesses whose type is known, in the order of their addresses. */
void flow_analyse(struct type_table *types, const struct binary *binary, u64 function,
		  struct typed_accesses *accesses);
