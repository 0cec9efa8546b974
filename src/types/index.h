/* Finds entries by address and by name, reading as few units as it can. */
#pragma once

#include "base/buffer.h"
#include "types/die.h"

/* Set `dwarf` and `symbols` in a zeroed struct. */
struct index {
	struct dwarf *dwarf;
	const struct spans *symbols; /* the binary's functions */

	struct spans units;
	bool has_aranges, has_all_roots, has_all_units, has_all_names;
	struct table variables;	  /* ids, by address */
	struct table definitions; /* by a hash of the qualified name */
	ARRAY(struct unit_index *) indexed;
};

void index_deinit(struct index *index);

/* These return an entry's id, or 0. */
u64 index_function(struct index *index, u64 address);
u64 index_variable(struct index *index, u64 start);

/* The declaration of a global, in the unit of the entry `near`. */
u64 index_declared_variable(struct index *index, u64 near, const char *name);

/* Of a struct that is only declared. There is none if units disagree about it. */
u64 index_definition(struct index *index, u64 declaration);

/* Adds the namespaces and classes that a type is in, each followed by "::". */
void index_add_qualifiers(struct index *index, u64 id, struct buffer *name);
