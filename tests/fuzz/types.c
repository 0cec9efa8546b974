/* DWARF's units, types and locations, and the analysis of the code that they describe. */
#include "fuzz.h"
#include "types/catalog.h"

#define MAX_ADDRESS 2048

/* Addresses are taken for offsets in the file, as they are in a small library. */
static bool read_file(void *context, u64 address, void *buffer, size_t size)
{
	return pread(*(int *)context, buffer, size, (off_t)address) == (ssize_t)size;
}

static const char *any_variable(void *context UNUSED, u64 address UNUSED, u64 *offset)
{
	*offset = 0;
	return "g";
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO_CLOSE int fd = file_holding(data, size);
	const struct binary binary = { .read = read_file,
				       .variable = any_variable,
				       .context = &fd };
	const struct spans symbols = {};
	Elf *elf = elf_open(fd);
	struct type_catalog catalog;
	struct buffer path = {};
	struct touched touched;

	type_catalog_init(&catalog, &symbols);
	dwarf_add_file(&catalog.dwarf, elf, fd, false);
	for (u64 address = 0; address < MAX_ADDRESS; address++) {
		const struct typed_access *access = type_catalog_access(&catalog, &binary, address);

		if (access && layout_find(access->at, access->size, USED_AS_ANYTHING, &touched,
					  &path) == FITS)
			type_name(touched.type);
	}
	free(path.data);
	type_catalog_deinit(&catalog);
	elf_end(elf);
	return 0;
}
