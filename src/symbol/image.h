/* One parsed ELF file: its layout, its names and its unwind tables. */
#pragma once

#include "proc/host.h"
#include "symbol/cfi.h"
#include "symbol/debugfile.h"
#include "symbol/golang.h"
#include "symbol/lines.h"
#include "symbol/site.h"

struct image_options {
	bool unwinding, lines;
};

struct image {
	char *path, *build_id;
	Elf *elf;     /* NULL if the file is gone or is no ELF file */
	void *memory; /* what `elf` reads, for the vDSO */
	ARRAY(GElf_Phdr) segments;
	struct debug_file debug, mini, shared_debug;
	Dwarf *dwarf, *shared_dwarf;
	Dwarf_CFI *eh_frame_table;
	struct cfi eh_frame, debug_frame;

	struct spans functions, stubs;
	struct spans frame_bounds, variables; /* built on first use */
	bool has_frame_bounds, has_variables, has_symtab;
	struct go_table go;
	struct lines lines;

	struct table sites, readable_names;
};

/* Never fails: a file that cannot be read gives an image with no names. The caller keeps `fd`. */
struct image *image_create(int fd, const struct debug_search *search,
			   const struct image_options *options);
struct image *image_create_vdso(struct host *host, const struct image_options *options);
void image_destroy(void *image);

struct site *image_make_site(struct image *image, u64 file_offset, bool is_return);

static inline struct site *image_site(struct image *image, u64 file_offset, bool is_return)
{
	struct site *site = table_get(&image->sites, file_offset << 1 | is_return) ?:
				    image_make_site(image, file_offset, is_return);

	site->is_recent = true;
	return site;
}

/* These find the segment that holds a byte of code in the file, and any address in memory. */
const GElf_Phdr *image_code_at_offset(const struct image *image, u64 file_offset);
const GElf_Phdr *image_segment_at(const struct image *image, u64 address);

/* Gives the bounds of the function at `address`, even one that has no name. */
bool image_function_bounds(struct image *image, u64 address, u64 *start, u64 *size);

/* Returns the global variable at `address`, and the offset within it; or NULL. */
const char *image_variable(struct image *image, u64 address, u64 *offset);

/* Returns the name as people read it, which lasts as long as the image. */
const char *image_readable_name(struct image *image, const char *symbol);
