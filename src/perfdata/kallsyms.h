/*
 * Looks addresses up in text like that of /proc/kallsyms. The kernel's own symbols come first and
 * in order, so they are found by bisecting the text, which saves parsing 100,000 lines.
 */
#pragma once

#include "base/table.h"
#include "symbol/spans.h"

/* Zeroed, it has no symbols. */
struct kallsyms {
	char *text; /* whole lines, with no zero byte after them */
	size_t size, mapped_size;
	size_t core_size; /* where the modules' lines begin */
	/* Built on first use. */
	bool has_modules;
	struct spans module_symbols;
	struct table module_starts;
};

struct kernel_symbol {
	const char *name; /* NULL if there is none; it does not end with a zero byte */
	int length;
};

void kallsyms_read(struct kallsyms *symbols, int fd);
void kallsyms_deinit(struct kallsyms *symbols);

/* Returns 0 if the kernel has no such symbol, or hides its addresses. */
u64 kallsyms_address_of(const struct kallsyms *symbols, const char *name);

struct kernel_symbol kallsyms_find(const struct kallsyms *symbols, u64 address);

/* Finds nothing unless the module was at `start` when the symbols were listed. */
struct kernel_symbol kallsyms_find_in_module(struct kallsyms *symbols, const char *module,
					     u64 start, u64 address);
