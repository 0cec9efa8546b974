/* Looks addresses up in a binary's unwind tables, at a cost that a corrupt table cannot raise. */
#pragma once

#include <elfutils/libdw.h>

#include "base/util.h"

struct cfi {
	Dwarf_CFI *table; /* NULL if there is none, or it has proved too costly */
	u64 slow_ns;
};

/* Returns a frame to be freed, or NULL. */
Dwarf_Frame *cfi_find_frame(struct cfi *cfi, u64 address);
