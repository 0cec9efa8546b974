#include "types/catalog.h"

void type_catalog_init(struct type_catalog *catalog, const struct spans *symbols)
{
	*catalog = (struct type_catalog){ .index = { .dwarf = &catalog->dwarf, .symbols = symbols },
					  .types.index = &catalog->index };
}

static void destroy_accesses(void *value)
{
	struct typed_accesses *accesses = value;

	free(accesses->all.items);
	free(accesses);
}

void type_catalog_deinit(struct type_catalog *catalog)
{
	table_clear(&catalog->functions, destroy_accesses);
	type_table_deinit(&catalog->types);
	index_deinit(&catalog->index);
	dwarf_deinit(&catalog->dwarf);
}

static int compare_with_access(const void *address, const void *access)
{
	return COMPARE(*(const u64 *)address, ((const struct typed_access *)access)->address);
}

const struct typed_access *type_catalog_access(struct type_catalog *catalog,
					       const struct binary *binary, u64 instruction)
{
	u64 function = index_function(&catalog->index, instruction);
	struct typed_accesses *accesses = table_get(&catalog->functions, function);

	if (function && !accesses) {
		accesses = xcalloc(1, sizeof(*accesses));
		flow_analyse(&catalog->types, binary, function, accesses);
		table_put(&catalog->functions, function, accesses);
		catalog->dwarf.bytes_held += accesses->all.capacity * sizeof(struct typed_access);
	}
	if (!accesses || !accesses->all.count)
		return NULL;
	return bsearch(&instruction, accesses->all.items, accesses->all.count,
		       sizeof(struct typed_access), compare_with_access);
}
