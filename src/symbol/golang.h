/* Go's own table of functions (Go 1.18 and later), which stripping leaves in place. */
#pragma once

#include "symbol/elf.h"

struct go_table {
	const u8 *bytes; /* NULL if the binary has none */
	size_t size;
	u64 text, function_count;
	u64 names, value_tables, functions; /* offsets */
	u32 instruction_size, flag_offset;
};

struct go_function {
	const char *name;
	u64 start, size;
	bool is_outermost;
	bool switches_stack;
	s32 frame_size; /* at the address asked about, without the return address; -1 if unknown */
};

void go_table_init(struct go_table *table, const u8 *bytes, size_t size, u64 default_text);
void go_table_load(struct go_table *table, Elf *elf);
bool go_table_find(const struct go_table *table, u64 address, struct go_function *function);

/* By its index, which is below `function_count`. */
bool go_table_get(const struct go_table *table, u64 index, struct go_function *function);
