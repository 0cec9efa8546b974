/* One binary's types, and what each of its instructions accesses. It reads only what is asked for.
 */
#pragma once

#include "types/flow.h"

struct type_catalog {
	struct dwarf dwarf; /* give it its files with dwarf_add_file() */
	struct index index;
	struct type_table types;
	struct table functions; /* their accesses, by their entries' ids */
};

/* `symbols` are the binary's functions. Neither it nor the catalog may move. */
void type_catalog_init(struct type_catalog *catalog, const struct spans *symbols);
void type_catalog_deinit(struct type_catalog *catalog);

/* Returns NULL if it is not known. The first question about a function analyses all of it. */
const struct typed_access *type_catalog_access(struct type_catalog *catalog,
					       const struct binary *binary, u64 instruction);
