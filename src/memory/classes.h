/* The class of a polymorphic object, from its vtable and RTTI. */
#pragma once

#include "memory/typed.h"

struct classes;

struct classes *classes_create(void);
void classes_destroy(struct classes *state);

/* Returns false if it does not know. */
bool classes_describe(struct classes *state, const struct type_question *question,
		      struct data_type *answer);
