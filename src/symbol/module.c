#include "symbol/module.h"

#include <errno.h>

#include "symbol/demangle.h"

/* A site with its rule and its slot in the table. */
#define SITE_BYTES (sizeof(struct site) + 128)

struct module_dwarf {
	struct debug_file source, shared;
	Dwarf *own, *shared_dwarf;
	struct lines lines; /* its `dwarf` is NULL unless `own` is safe to use */
	struct table readable_names;
};

struct module_debug_frame {
	struct debug_file source;
	struct cfi table;
};

static const char *path_of(const struct module *module)
{
	return module->file ? module->file->path : module->image->path;
}

struct debug_search module_search(struct module *module)
{
	const struct root *root = module->file->root;
	const struct root *own_root = module->modules->files->host->own_root;

	return (struct debug_search){ .roots = { root, root == own_root ? NULL : own_root },
				      .path = module->file->path,
				      .downloads = module->modules->downloads,
				      .awaited = &module->awaited };
}

static int open_file(struct module *module)
{
	return file_open(module->modules->files, module->file, &module->view);
}

bool module_read(struct module *module, u64 address, void *buffer, size_t size)
{
	const GElf_Phdr *segment = image_segment_at(module->image, address);

	if (!segment || !module->file ||
	    !range_fits(address - segment->p_vaddr, size, segment->p_filesz))
		return false;

	AUTO_CLOSE int fd = open_file(module);
	u64 offset = address - segment->p_vaddr + segment->p_offset;

	return fd >= 0 && pread(fd, buffer, size, (off_t)offset) == (ssize_t)size;
}

struct module *module_create(struct modules *modules, struct file *file,
			     const struct file_view *view)
{
	struct module *module = xcalloc(1, sizeof(*module));

	*module = (struct module){
		.is_recent = true, .modules = modules, .file = file, .view = *view
	};

	AUTO_CLOSE int fd = open_file(module);
	const struct debug_search search = module_search(module);

	module->image = images_get(&modules->images, fd, &search);
	module->is_elf = module->image->elf;
	module->is_unreadable = fd < 0;
	table_put(&modules->all, (u64)module, module);
	file->module = (struct attachment){ .data = module, .destroy = module_destroy };
	return module;
}

struct module *module_create_vdso(struct modules *modules)
{
	struct module *module = xcalloc(1, sizeof(*module));
	struct host *host = modules->files->host;
	size_t size = 0;
	const void *bytes = host->vdso(host, &size);

	module->modules = modules;
	module->image = image_from_memory(bytes, size, "[vdso]");
	return module;
}

static void destroy_dwarf(struct module_dwarf *dwarf)
{
	if (!dwarf)
		return;
	table_clear(&dwarf->readable_names, free);
	lines_deinit(&dwarf->lines);
	dwarf_end(dwarf->own);
	dwarf_end(dwarf->shared_dwarf);
	debugfile_close(&dwarf->shared);
	debugfile_close(&dwarf->source);
	free(dwarf);
}

void module_destroy(void *pointer)
{
	struct module *module = pointer;

	if (!module)
		return;
	table_clear(&module->sites, site_destroy);
	attachment_clear(&module->types);
	attachment_clear(&module->vtables);
	destroy_dwarf(module->dwarf);
	if (module->debug_frame) {
		cfi_deinit(&module->debug_frame->table);
		debugfile_close(&module->debug_frame->source);
		free(module->debug_frame);
	}
	if (module->file)
		images_put(&module->modules->images, module->image);
	else
		image_destroy(module->image);
	table_remove(&module->modules->all, (u64)module);
	free(module);
}

struct debug_file module_open_with_section(struct module *module, const char *section)
{
	struct debug_file own = { .fd = -1 };

	if (!module->is_elf)
		return own;
	own.fd = open_file(module);
	own.elf = elf_open(own.fd);
	if (elf_has_section(own.elf, section))
		return own;

	const struct debug_search search = module_search(module);
	struct debug_file debug =
		debugfile_find(own.elf ?: module->image->elf, module->image->build_id, &search);

	debugfile_close(&own);
	if (!elf_has_section(debug.elf, section))
		debugfile_close(&debug);
	return debug;
}

/* libdw would open the path that the file names, as root and outside the target's root. */
static bool attach_shared_dwarf(struct module *module, struct module_dwarf *dwarf)
{
	if (!elf_has_section(dwarf->source.elf, ".gnu_debugaltlink"))
		return !elf_has_section(dwarf->source.elf, ".debug_sup");

	const struct debug_search search = module_search(module);

	dwarf->shared = debugfile_find_shared(dwarf->source.elf, &search);
	dwarf->shared_dwarf = elf_open_dwarf(dwarf->shared.elf);
	if (!dwarf->shared_dwarf || elf_has_section(dwarf->shared.elf, ".gnu_debugaltlink"))
		return false;
	dwarf_setalt(dwarf->own, dwarf->shared_dwarf);
	return true;
}

Dwarf *module_dwarf(struct module *module)
{
	if (module->dwarf)
		return module->dwarf->lines.dwarf;

	struct module_dwarf *dwarf = xcalloc(1, sizeof(*dwarf));

	errno = 0;
	dwarf->source = module_open_with_section(module, ".debug_info");
	dwarf->shared.fd = -1;
	dwarf->own = elf_open_dwarf(dwarf->source.elf);
	if (dwarf->own && attach_shared_dwarf(module, dwarf))
		dwarf->lines.dwarf = dwarf->own;
	debugfile_release_fd(&dwarf->source);
	debugfile_release_fd(&dwarf->shared);
	module->late_bytes += elf_bytes_read(dwarf->source.elf) + elf_bytes_read(dwarf->shared.elf);
	module->dwarf = dwarf;
	return dwarf->lines.dwarf;
}

struct cfi *module_debug_frame(struct module *module)
{
	if (module->debug_frame)
		return &module->debug_frame->table;

	struct module_debug_frame *frame = xcalloc(1, sizeof(*frame));

	errno = 0;
	frame->source = module_open_with_section(module, ".debug_frame");
	cfi_load_debug_frame(&frame->table, frame->source.elf);
	elf_report_shortage();
	debugfile_release_fd(&frame->source);
	module->late_bytes += elf_bytes_read(frame->source.elf);
	module->debug_frame = frame;
	return &frame->table;
}

/* Turns the site's place into a chain, from the innermost inlined function out to the real one. */
static void add_lines(struct module_dwarf *dwarf, struct site *site)
{
	struct source_frame frames[MAX_INLINE_DEPTH];
	const struct place real = site->place;
	struct place *place = &site->place;

	errno = 0;

	size_t count = lines_find(&dwarf->lines, site->address, frames);

	elf_report_shortage();
	for (size_t i = 0; i < count; i++) {
		*place = real;
		place->file = frames[i].file;
		place->line = frames[i].line;
		if (i + 1 < count) {
			place->sym =
				demangle_once(&dwarf->readable_names, frames[i].function, false);
			place->inlined_into = xcalloc(1, sizeof(*place));
			place = place->inlined_into;
		}
	}
}

struct site *module_make_site(struct module *module, u64 file_offset, bool is_return)
{
	struct image *image = module->image;
	const GElf_Phdr *segment = image_code_at_offset(image, file_offset - is_return);
	struct site *site = xcalloc(1, sizeof(*site));

	/* Of a file that cannot be parsed, the offset is all that is known. */
	site->place = (struct place){ .dso = path_of(module),
				      .build_id = image->build_id,
				      .off = file_offset,
				      .has_off = true };
	if (!image->build_id && module->file)
		site->place.build_id = module->file->build_id;
	if (segment) {
		site->module = module;
		site->image = image;
		site->place.off = file_offset - segment->p_offset + segment->p_vaddr;
		/* A call can end a function, so look just before where it returns. */
		site->address = site->place.off - is_return;
		image_name_function(image, site->address, &site->place);
		if (module->modules->wants_lines && module_dwarf(module))
			add_lines(module->dwarf, site);
	}
	table_put(&module->sites, file_offset << 1 | is_return, site);
	return site;
}

static size_t own_size(const struct module *module)
{
	return sizeof(*module) + module->sites.count * SITE_BYTES + module->late_bytes;
}

static int compare_last_used(const void *left, const void *right)
{
	const struct module *const *a = left, *const *b = right;

	return COMPARE((*a)->last_used, (*b)->last_used);
}

/* A module that is in use stays whatever it costs, as it would only be read again at once. */
void modules_sweep(struct modules *modules)
{
	ARRAY(struct module *) idle = {};
	size_t size = 0;

	modules->sweeps++;
	table_for_each(slot, &modules->all) {
		struct module *module = slot->value;

		size += own_size(module);
		if (module->is_recent)
			module->last_used = modules->sweeps;
		else
			array_push(&idle, module);
		module->is_recent = false;
	}
	if (size + modules->images.size > modules->budget)
		array_sort(&idle, compare_last_used);
	for (size_t i = 0; i < idle.count && size + modules->images.size > modules->budget; i++) {
		size -= own_size(idle.items[i]);
		attachment_clear(&idle.items[i]->file->module);
	}
	free(idle.items);
}

void modules_take_downloads(struct modules *modules)
{
	ARRAY(struct module *) outdated = {};

	if (!modules->downloads || !downloads_poll(modules->downloads))
		return;
	table_for_each(slot, &modules->all) {
		struct module *module = slot->value;

		if (module->awaited && download_has_arrived(module->awaited))
			array_push(&outdated, module);
	}
	array_for_each(module, &outdated) {
		AUTO_CLOSE int fd = open_file(*module);

		/* A file that cannot be read again keeps the names that it has. */
		if (fd >= 0)
			attachment_clear(&(*module)->file->module);
	}
	free(outdated.items);
}

void modules_forget_idle_sites(struct modules *modules)
{
	table_for_each(slot, &modules->all)
		sites_forget_idle(&((struct module *)slot->value)->sites);
}

void modules_deinit(struct modules *modules)
{
	table_clear(&modules->all, NULL);
	images_deinit(&modules->images);
}
