#include "symbol/image.h"

#include <errno.h>

#include "symbol/demangle.h"
#include "symbol/fde.h"
#include "symbol/plt.h"

static void load_segments(struct image *image)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD)
			array_push(&image->segments, segment);
	}
}

static bool has_section(Elf *elf, const char *name)
{
	GElf_Shdr header;

	return elf_find_section(elf, name, &header);
}

static void load_dwarf(struct image *image, const struct debug_search *search,
		       const struct image_options *options)
{
	const char *wanted = options->lines ? ".debug_info" : ".debug_frame";
	Elf *source = has_section(image->elf, wanted)	    ? image->elf :
		      has_section(image->debug.elf, wanted) ? image->debug.elf :
							      NULL;

	/* Loading DWARF is slow, so Go's own table is preferred for unwinding. */
	if (!source || (!options->lines && (!options->unwinding || image->go.bytes)))
		return;
	image->dwarf = elf_open_dwarf(source);
	image->debug_frame.table = dwarf_getcfi(image->dwarf);
	if (!image->dwarf || !options->lines)
		return;
	if (has_section(source, ".gnu_debugaltlink")) {
		image->shared_debug = debugfile_find_shared(source, search);
		image->shared_dwarf = elf_open_dwarf(image->shared_debug.elf);
		/* libdw would open the path that the file names, as root and outside its root. */
		if (!image->shared_dwarf ||
		    has_section(image->shared_debug.elf, ".gnu_debugaltlink"))
			return;
		dwarf_setalt(image->dwarf, image->shared_dwarf);
	} else if (has_section(source, ".debug_sup")) {
		return;
	}
	image->lines.dwarf = image->dwarf;
}

static void add_symbols(struct image *image, enum symbol_kind kind, struct spans *spans)
{
	elf_add_symbols(image->elf, kind, spans);
	elf_add_symbols(image->debug.elf, kind, spans);
	elf_add_symbols(image->mini.elf, kind, spans);
	spans_sort(spans);
}

static void load(struct image *image, const struct debug_search *search,
		 const struct image_options *options)
{
	GElf_Shdr header;

	load_segments(image);
	image->build_id = elf_build_id(image->elf);
	if (!has_section(image->elf, ".symtab") ||
	    (options->lines && !has_section(image->elf, ".debug_info")))
		image->debug = debugfile_find(image->elf, image->build_id, search);
	if (!image->debug.elf)
		image->mini = debugfile_unpack_mini(image->elf);
	image->has_symtab =
		has_section(image->elf, ".symtab") || has_section(image->debug.elf, ".symtab");
	add_symbols(image, SYMBOL_FUNCTION, &image->functions);
	plt_add_stubs(image->elf, &image->functions, &image->stubs);
	go_table_load(&image->go, image->elf);
	/* Read now, while the file is open, for the bounds of functions. */
	elf_section_data(image->elf, ".eh_frame", &header);
	if (options->unwinding)
		image->eh_frame.table = image->eh_frame_table = dwarf_getcfi_elf(image->elf);
	elf_report_shortage();
	load_dwarf(image, search, options);
	elf_release_fd(image->elf);
	debugfile_release_fd(&image->debug);
	debugfile_release_fd(&image->shared_debug);
}

static struct image *create(Elf *elf, const struct debug_search *search,
			    const struct image_options *options)
{
	struct image *image = xcalloc(1, sizeof(*image));

	image->path = xstrdup(search->path);
	image->debug.fd = image->mini.fd = image->shared_debug.fd = -1;
	image->elf = elf;
	if (elf)
		load(image, search, options);
	return image;
}

struct image *image_create(int fd, const struct debug_search *search,
			   const struct image_options *options)
{
	errno = 0;
	return create(elf_open(fd), search, options);
}

struct image *image_create_vdso(struct host *host, const struct image_options *options)
{
	size_t size = 0;
	const void *bytes = host->vdso(host, &size);
	char *copy = bytes ? xclone(bytes, size) : NULL;

	elf_version(EV_CURRENT);
	errno = 0;

	struct image *image = create(copy ? elf_memory(copy, size) : NULL,
				     &(struct debug_search){ .path = "[vdso]" }, options);

	image->memory = copy;
	return image;
}

void image_destroy(void *pointer)
{
	struct image *image = pointer;

	if (!image)
		return;
	table_clear(&image->sites, site_destroy);
	table_clear(&image->readable_names, free);
	lines_deinit(&image->lines);
	dwarf_cfi_end(image->eh_frame_table);
	dwarf_end(image->dwarf);
	dwarf_end(image->shared_dwarf);
	debugfile_close(&image->shared_debug);
	debugfile_close(&image->debug);
	debugfile_close(&image->mini);
	elf_end(image->elf);
	free(image->functions.all.items);
	free(image->stubs.all.items);
	free(image->frame_bounds.all.items);
	free(image->variables.all.items);
	free(image->segments.items);
	free(image->memory);
	free(image->build_id);
	free(image->path);
	free(image);
}

/* Segments can share a page of the file, so only executable ones are asked. */
const GElf_Phdr *image_code_at_offset(const struct image *image, u64 file_offset)
{
	array_for_each(segment, &image->segments) {
		if (segment->p_flags & PF_X && file_offset - segment->p_offset < segment->p_filesz)
			return segment;
	}
	return NULL;
}

const GElf_Phdr *image_segment_at(const struct image *image, u64 address)
{
	array_for_each(segment, &image->segments) {
		if (address - segment->p_vaddr < segment->p_memsz)
			return segment;
	}
	return NULL;
}

bool image_function_bounds(struct image *image, u64 address, u64 *start, u64 *size)
{
	const struct span *span =
		spans_find(&image->functions, address) ?: spans_find(&image->stubs, address);
	struct go_function go;

	if (!span && go_table_find(&image->go, address, &go)) {
		*start = go.start;
		*size = go.size;
		return true;
	}
	if (!span && !image->has_frame_bounds && image->elf) {
		fde_add_functions(image->elf, &image->frame_bounds);
		image->has_frame_bounds = true;
	}
	span = span ?: spans_find(&image->frame_bounds, address);
	*start = span ? span->start : 0;
	*size = span ? span->size : 0;
	return span;
}

/* Symbols' strings never move, so their addresses serve as keys. */
static const char *cached_name(struct image *image, const char *symbol, bool is_stub)
{
	u64 key = (u64)symbol << 1 | is_stub;
	char *name = table_get(&image->readable_names, key);

	if (!name) {
		AUTO_FREE char *plain = demangle(symbol);

		name = xasprintf("%s%s", plain, is_stub ? "@plt" : "");
		table_put(&image->readable_names, key, name);
	}
	return name;
}

const char *image_readable_name(struct image *image, const char *symbol)
{
	return symbol ? cached_name(image, symbol, false) : NULL;
}

const char *image_variable(struct image *image, u64 address, u64 *offset)
{
	if (!image->has_variables)
		add_symbols(image, SYMBOL_VARIABLE, &image->variables);
	image->has_variables = true;

	const struct span *variable = spans_find(&image->variables, address);

	*offset = variable ? address - variable->start : 0;
	return variable ? image_readable_name(image, variable->name) : NULL;
}

static void name_function(struct image *image, u64 address, struct place *place)
{
	const struct span *function = spans_find(&image->functions, address),
			  *stub = spans_find(&image->stubs, address);
	struct go_function go;
	u64 start, size;

	if (go_table_find(&image->go, address, &go) && (!function || function->start == go.start)) {
		place->sym = go.name;
	} else if (function) {
		place->sym = image_readable_name(image, function->name);
	} else if (stub && stub->name) {
		place->sym = cached_name(image, stub->name, true);
	} else if (image_function_bounds(image, address, &start, &size)) {
		/* A symbol with no size reaches as far as the unwind table says. */
		function = spans_find_start(&image->functions, start);
		place->sym = function ? image_readable_name(image, function->name) : NULL;
		place->func = function ? 0 : start;
	}
}

/* Turns the site's place into a chain, from the innermost inlined function out to the real one. */
static void add_lines(struct image *image, struct site *site)
{
	struct source_frame frames[MAX_INLINE_DEPTH];
	const struct place real = site->place;
	struct place *place = &site->place;

	errno = 0;

	size_t count = lines_find(&image->lines, site->address, frames);

	elf_report_shortage();
	for (size_t i = 0; i < count; i++) {
		*place = real;
		place->file = frames[i].file;
		place->line = frames[i].line;
		if (i + 1 < count) {
			place->sym = image_readable_name(image, frames[i].function);
			place = place->inlined_into = xcalloc(1, sizeof(*place));
		}
	}
}

struct site *image_make_site(struct image *image, u64 file_offset, bool is_return)
{
	const GElf_Phdr *segment = image_code_at_offset(image, file_offset - is_return);
	struct site *site = xcalloc(1, sizeof(*site));

	/* Of a file that cannot be parsed, the offset is all that is known. */
	site->place = (struct place){
		.dso = image->path, .build_id = image->build_id, .off = file_offset, .has_off = true
	};
	if (segment) {
		site->image = image;
		site->place.off = file_offset - segment->p_offset + segment->p_vaddr;
		/* A call can end a function, so look just before where it returns. */
		site->address = site->place.off - is_return;
		name_function(image, site->address, &site->place);
		add_lines(image, site);
	}
	table_put(&image->sites, file_offset << 1 | is_return, site);
	return site;
}
