/* Where DWARF says that a function's variables are at each instruction, and what its calls return.
 */
#pragma once

#include "types/graph.h"
#include "types/value.h"

/* As a binding's register: the stack pointer of the caller. */
#define FRAME_ADDRESS STEP_REGISTERS

struct binding {
	/* The register's value; or with `is_in_memory`, it points to the variable itself. */
	struct value value;
	u8 reg;
	bool is_in_memory;
	u32 next; /* at the same instruction, as an index plus one */
};

struct bindings {
	ARRAY(struct binding) all;
};

/* Fills in the vertices' `first_binding` and `result`, and ends paths at calls that never return.
 */
void variables_bind(struct type_table *types, const struct die *function, struct graph *graph,
		    struct bindings *bindings);

#define bindings_for_each(binding, bindings, vertex)                                        \
	for (const struct binding *binding = binding_at(bindings, (vertex)->first_binding); \
	     binding; binding = binding_at(bindings, binding->next))

static inline const struct binding *binding_at(const struct bindings *bindings, u32 number)
{
	return number ? &bindings->all.items[number - 1] : NULL;
}
