#include "model/sample.h"

const char *const unit_names[] = {
	[UNIT_COUNT] = "count",
	[UNIT_NS] = "ns",
	[UNIT_BYTES] = "bytes",
};

const char *const stack_end_names[] = {
	[STACK_ROOT] = "root",
	[STACK_TRUNCATED] = "truncated",
	[STACK_BROKEN] = "broken",
};

const char *const memory_op_names[] = {
	[MEMORY_OP_LOAD] = "load",
	[MEMORY_OP_STORE] = "store",
};

const char *const memory_source_names[] = {
	[MEMORY_SOURCE_PEBS] = "pebs",
	[MEMORY_SOURCE_IBS] = "ibs",
	[MEMORY_SOURCE_TIMER] = "timer",
};

const struct field *fields_find(const struct field *fields, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++) {
		if (streq(fields[i].name, name))
			return &fields[i];
	}
	return NULL;
}

void fields_link_items(struct field *fields, size_t count, const struct field *items)
{
	for (size_t i = 0; i < count; i++) {
		if (fields[i].type == FIELD_ARRAY)
			fields[i].items = fields[i].length ? items + fields[i].number : NULL;
	}
}
