/*
 * One mapped file as the namer knows it: its image, which copies share, and what is its own: the
 * sites in it, and whatever more is read from it or from its debug file when that is first needed.
 */
#pragma once

#include "proc/file.h"
#include "symbol/images.h"
#include "symbol/lines.h"

/* Set `files`, `wants_lines` and `budget` in a zeroed struct. */
struct modules {
	struct files *files;
	struct downloads *downloads; /* may be NULL */
	bool wants_lines;
	size_t budget; /* bytes, for modules and their images */

	struct images images;
	struct table all;
	u64 sweeps;
};

struct module {
	struct table sites;
	struct image *image;
	bool is_elf, is_unreadable;
	bool is_recent; /* used since the last sweep */
	u64 last_used;	/* in sweeps */

	struct modules *modules;
	struct file *file; /* which owns the module; NULL for the vDSO */
	struct file_view view;
	struct download *awaited; /* a debug file that it had to do without */
	struct module_dwarf *dwarf;
	struct module_debug_frame *debug_frame;
	struct attachment types;   /* for memory/dwarf_types.h */
	struct attachment vtables; /* see memory/vtables.h */
	size_t late_bytes;	   /* that those have read */
};

/* Call it after the files, and the vDSO's module, are destroyed. */
void modules_deinit(struct modules *modules);

/* Over the budget, drops the modules that have been idle the longest. They are read again if used.
 */
void modules_sweep(struct modules *modules);
void modules_forget_idle_sites(struct modules *modules);

/* Likewise drops the modules whose debug files have arrived since they were read. */
void modules_take_downloads(struct modules *modules);

/* Attaches a module to the file. A file that cannot be read gives one with no names. */
struct module *module_create(struct modules *modules, struct file *file,
			     const struct file_view *view);
struct module *module_create_vdso(struct modules *modules);
void module_destroy(void *module);

/* Reads from the file what would be loaded at an address within it, before relocation. */
bool module_read(struct module *module, u64 address, void *buffer, size_t size);

struct site *module_make_site(struct module *module, u64 file_offset, bool is_return);

static inline struct site *module_site(struct module *module, u64 file_offset, bool is_return)
{
	struct site *site = table_get(&module->sites, file_offset << 1 | is_return) ?:
				    module_make_site(module, file_offset, is_return);

	site->is_recent = module->is_recent = true;
	return site;
}

/* Where its debug files are looked for. */
struct debug_search module_search(struct module *module);

/*
 * Opens the file again if it has that section, else its debug file if that has; `elf` is NULL if
 * neither does. The caller closes it.
 */
struct debug_file module_open_with_section(struct module *module, const char *section);

/* These read on first use, and last as long as the module. The first may return NULL. */
Dwarf *module_dwarf(struct module *module);
struct cfi *module_debug_frame(struct module *module);
