#include "symbol/image.h"

#include <errno.h>

#include "symbol/demangle.h"
#include "symbol/plt.h"

static void load_segments(struct image *image)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD)
			array_push(&image->segments, segment);
	}
}

static void add_symbols(struct image *image, enum symbol_kind kind, struct spans *spans)
{
	elf_add_symbols(image->elf, kind, spans);
	elf_add_symbols(image->debug.elf, kind, spans);
	elf_add_symbols(image->mini.elf, kind, spans);
	spans_sort(spans);
}

static struct image *allocate(Elf *elf, const char *path)
{
	struct image *image = xcalloc(1, sizeof(*image));

	image->path = xstrdup(path);
	image->debug.fd = image->mini.fd = -1;
	image->elf = elf;
	image->build_id = elf ? elf_build_id(elf) : NULL;
	return image;
}

struct image *image_open(int fd, const struct debug_search *search)
{
	errno = 0;

	struct image *image = allocate(elf_open(fd), search->path);

	if (image->elf && !elf_has_section(image->elf, ".symtab"))
		image->debug = debugfile_find(image->elf, image->build_id, search);
	return image;
}

void image_parse(struct image *image)
{
	if (!image->elf)
		return;
	load_segments(image);
	if (!image->debug.elf)
		image->mini = debugfile_unpack_mini(image->elf);
	image->has_symtab = elf_has_section(image->elf, ".symtab") ||
			    elf_has_section(image->debug.elf, ".symtab");
	add_symbols(image, SYMBOL_FUNCTION, &image->functions);
	plt_add_stubs(image->elf, &image->functions, &image->stubs);
	go_table_load(&image->go, image->elf);
	cfi_load_eh_frame(&image->eh_frame, image->elf);
	elf_report_shortage();
}

void image_release_files(struct image *image)
{
	elf_release_fd(image->elf);
	debugfile_release_fd(&image->debug);
}

struct image *image_create(int fd, const struct debug_search *search)
{
	struct image *image = image_open(fd, search);

	image_parse(image);
	image_release_files(image);
	return image;
}

struct image *image_from_memory(const void *bytes, size_t size, const char *path)
{
	char *copy = bytes ? xclone(bytes, size) : NULL;

	elf_version(EV_CURRENT);
	errno = 0;

	struct image *image = allocate(copy ? elf_memory(copy, size) : NULL, path);

	image->memory = copy;
	image_parse(image);
	return image;
}

void image_destroy(struct image *image)
{
	if (!image)
		return;
	table_clear(&image->readable_names, free);
	cfi_deinit(&image->eh_frame);
	debugfile_close(&image->debug);
	debugfile_close(&image->mini);
	elf_end(image->elf);
	free(image->functions.all.items);
	free(image->stubs.all.items);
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
	span = span ?: cfi_find_function(&image->eh_frame, address);
	*start = span ? span->start : 0;
	*size = span ? span->size : 0;
	return span;
}

const char *image_readable_name(struct image *image, const char *symbol)
{
	return demangle_once(&image->readable_names, symbol, false);
}

const struct spans *image_variables(struct image *image)
{
	if (!image->has_variables)
		add_symbols(image, SYMBOL_VARIABLE, &image->variables);
	image->has_variables = true;
	return &image->variables;
}

const char *image_variable(struct image *image, u64 address, u64 *offset)
{
	const struct span *variable = spans_find(image_variables(image), address);

	*offset = variable ? address - variable->start : 0;
	return variable ? image_readable_name(image, variable->name) : NULL;
}

void image_name_function(struct image *image, u64 address, struct place *place)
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
		place->sym = demangle_once(&image->readable_names, stub->name, true);
	} else if (image_function_bounds(image, address, &start, &size)) {
		/* A symbol with no size reaches as far as the unwind table says. */
		function = spans_find_start(&image->functions, start);
		place->sym = function ? image_readable_name(image, function->name) : NULL;
		place->func = function ? 0 : start;
	}
}
