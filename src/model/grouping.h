/* The keys of --by. */
#pragma once

#include "model/selector.h"

#define MAX_GROUPING_KEYS 16

struct grouping {
	struct selector keys[MAX_GROUPING_KEYS];
	size_t count;
};

/* Appends the keys of a list such as "thread,sym". */
int grouping_parse(struct grouping *grouping, const char *list);

bool grouping_has(const struct grouping *grouping, const char *key_name);
bool grouping_has_field(const struct grouping *grouping, const char *field_name);
