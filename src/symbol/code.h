/* From an address in a process to the site there, however the code came to be mapped. */
#pragma once

#include "proc/tracker.h"
#include "symbol/jit.h"
#include "symbol/module.h"

/* Set `host`, `tracker`, `modules` and `jit_maps` in a zeroed struct. */
struct code_index {
	struct host *host;
	struct tracker *tracker;
	struct modules modules;
	struct jit_maps jit_maps;

	struct module *vdso;
	struct site anonymous, unmapped;
	u64 unreadable_files;
	char *first_unreadable;
};

/* Call it after tracker_deinit(), as files own the modules and processes the perf maps. */
void code_index_deinit(struct code_index *index);

/* One sampled thread, for looking up the addresses of one sample. */
struct code_reader {
	struct code_index *index;
	struct process *process;
	u32 tid;
	struct mapping *mapping; /* of the latest address */
};

struct site *code_site_in_other_mapping(struct code_reader *reader, u64 address, bool is_return);

/* Returns NULL if no code is mapped there. Pointers to mappings may go stale. */
static inline struct site *code_site(struct code_reader *reader, u64 address, bool is_return)
{
	const struct mapping *mapping = reader->mapping;

	if (mapping && address - is_return - mapping->start < mapping->end - mapping->start &&
	    mapping->kind == MAPPING_FILE) {
		struct module *module = mapping->file->module.data;

		if (module && module->is_elf)
			return module_site(module, address - mapping->start + mapping->offset,
					   is_return);
	}
	return code_site_in_other_mapping(reader, address, is_return);
}

/* For an address that no mapping explains. Pointers to mappings go stale. */
void code_recheck_mappings(struct code_reader *reader);

/* Parses the mapping's file on first use. */
struct module *code_module(struct code_reader *reader, const struct mapping *mapping);

static inline struct image *code_image(struct code_reader *reader, const struct mapping *mapping)
{
	return code_module(reader, mapping)->image;
}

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
