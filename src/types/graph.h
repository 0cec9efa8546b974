/* A function's instructions, from all its parts, and the ways from one to another. */
#pragma once

#include "types/step.h"

/* The file's contents, by its own addresses. */
struct binary {
	bool (*read)(void *context, u64 address, void *buffer, size_t size);
	/* Returns the symbol of the variable at an address, and the offset in it; or NULL. */
	const char *(*variable)(void *context, u64 address, u64 *offset);
	void *context;
	bool is_fixed; /* it is not position-independent, so a constant may be an address */
};

struct vertex {
	struct step step;
	u32 target;    /* where it may jump to, as an index plus one; or 0 */
	u32 entrances; /* how many vertices lead here */
	bool goes_on;  /* to the next vertex */
	bool is_target;

	/* For types/variables.h. */
	u32 first_binding;
	struct type *result;
};

/*
 * The vertices are in the order of their addresses. After them come those that stand for jump
 * tables, each of which is a run of branches to its cases.
 */
struct graph {
	ARRAY(struct vertex) vertices;
	u32 instructions, entry;
};

/* Fails if the code cannot be read, or is too long. The caller frees `vertices.items` anyway. */
bool graph_build(struct graph *graph, const struct die *function, const struct binary *binary);

/* The first instruction at or after an address, as an index. */
u32 graph_first_from(const struct graph *graph, u64 address);
