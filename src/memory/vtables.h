/* What has been found out about a binary's vtables and its GOT. Addresses are within the file. */
#pragma once

#include "memory/extent.h"
#include "symbol/module.h"

/* What a vtable pointer says of its object. It lasts as long as the module. */
struct vtable {
	const char *class_name; /* NULL if the pointer is no vtable's */
	u64 offset;		/* of the pointer within the complete object */
	struct class_size size; /* of the complete object */
	/* Set in place of the above if the dynamic linker copies the vtable from a library. */
	const char *copied_symbol;
	u64 offset_in_symbol;
};

struct vtable *vtables_find(struct module *module, u64 address_point);

/* Makes one of the module's vtables say what another module's does. */
void vtables_adopt(struct module *module, struct vtable *copy, const struct vtable *original);

/* Names a vtable or an entry of the GOT that has no symbol, and gives the offset in it; or NULL. */
const char *vtables_name_slot(struct module *module, u64 address, u64 *offset);
