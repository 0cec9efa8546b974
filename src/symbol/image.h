/*
 * What an ELF file says of its layout, names and unwind table, wherever it is mapped. Copies of a
 * file share one; see symbol/images.h.
 */
#pragma once

#include "symbol/cfi.h"
#include "symbol/debugfile.h"
#include "symbol/golang.h"
#include "symbol/site.h"

struct image {
	char *path; /* of the copy that it was read from */
	char *build_id;
	Elf *elf;     /* NULL if the file is gone or is no ELF file */
	void *memory; /* what `elf` reads, for the vDSO */
	ARRAY(GElf_Phdr) segments;
	struct debug_file debug, mini; /* for their symbols */
	struct cfi eh_frame;

	struct spans functions, stubs;
	struct spans variables; /* built on first use */
	bool has_variables, has_symtab;
	struct go_table go;
	struct table readable_names;

	/* For symbol/images.h. */
	u32 references;
	size_t size;
	off_t file_size;
	struct image *next; /* with the same build id */
};

/* Never fails: a file that cannot be read gives an image with no names. The caller keeps `fd`. */
struct image *image_create(int fd, const struct debug_search *search);

/* The same in steps. The first reads only headers, and finds the debug file. */
struct image *image_open(int fd, const struct debug_search *search);
void image_parse(struct image *image);
void image_release_files(struct image *image);

/* It copies the bytes, which may be NULL. */
struct image *image_from_memory(const void *bytes, size_t size, const char *path);
void image_destroy(struct image *image);

/* These find the segment that holds a byte of code in the file, and any address in memory. */
const GElf_Phdr *image_code_at_offset(const struct image *image, u64 file_offset);
const GElf_Phdr *image_segment_at(const struct image *image, u64 address);

/* Gives the bounds of the function at `address`, even one that has no name. */
bool image_function_bounds(struct image *image, u64 address, u64 *start, u64 *size);

/* Sets the place's `sym`, or failing that its `func`. Names last as long as the image. */
void image_name_function(struct image *image, u64 address, struct place *place);

/* The symbols of data, with their names mangled. */
const struct spans *image_variables(struct image *image);

/* Returns the global variable at `address`, and the offset within it; or NULL. */
const char *image_variable(struct image *image, u64 address, u64 *offset);

/* Returns one of the image's own symbols as people read it. */
const char *image_readable_name(struct image *image, const char *symbol);
