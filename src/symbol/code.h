/* From an address in a process to the site there, however the code came to be mapped. */
#pragma once

#include "proc/tracker.h"
#include "symbol/image.h"
#include "symbol/jit.h"

/* Set `host`, `tracker`, `options` and `jit_maps` in a zeroed struct. */
struct code_index {
	struct host *host;
	struct tracker *tracker;
	struct image_options options;
	struct jit_maps jit_maps;

	struct image *vdso;
	struct site anonymous, unmapped;
	u64 unreadable_files;
	char *first_unreadable;
};

void code_index_deinit(struct code_index *index);
void code_index_forget_idle(struct code_index *index);

/* One sampled thread, for looking up the addresses of one sample. */
struct code_reader {
	struct code_index *index;
	struct process *process;
	u32 tid;
	struct mapping *mapping; /* of the latest address */
};

struct site *code_site_slowly(struct code_reader *reader, u64 address, bool is_return);

/* Returns NULL if no code is mapped there. Pointers to mappings may go stale. */
static inline struct site *code_site(struct code_reader *reader, u64 address, bool is_return)
{
	const struct mapping *mapping = reader->mapping;

	if (mapping && address - is_return - mapping->start < mapping->end - mapping->start &&
	    mapping->kind == MAPPING_FILE && mapping->file->image.data &&
	    ((struct image *)mapping->file->image.data)->elf)
		return image_site(mapping->file->image.data,
				  address - mapping->start + mapping->offset, is_return);
	return code_site_slowly(reader, address, is_return);
}

/* For an address that no mapping explains. Pointers to mappings go stale. */
void code_recheck_mappings(struct code_reader *reader);

/* Parses the mapping's file on first use. */
struct image *code_image(struct code_reader *reader, const struct mapping *mapping);

/* Reads bytes of the file behind a mapping. */
bool code_read_file(struct code_reader *reader, const struct mapping *mapping, u64 file_offset,
		    void *buffer, size_t size);

/* Reads code from the file that is mapped at `address`, which works after the process has gone. */
bool code_read(struct code_reader *reader, u64 address, void *buffer, size_t size);

/*
 * Finds the loaded binary that holds a data address, among the mappings near it. Returns the
 * mapping of its text and gives the address within the ELF file; or returns NULL.
 */
const struct mapping *code_find_binary(struct code_reader *reader, u64 address, u64 *in_file);

/* Reads a string that is in a read-only part of a loaded binary. */
bool code_read_constant(struct code_reader *reader, u64 address, char *text, size_t size);

/* Returns whether the process has a perf map. */
bool code_has_jit_map(struct code_reader *reader);
