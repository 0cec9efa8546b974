#include "symbol/code.h"

#define COMPARED_BYTES 64
/* A binary's pieces are neighbours: headers, text, constants, RELRO, data and their gaps. */
#define MAX_PIECES 8
/* Text that was moved onto huge pages may be aligned this far from the rest of its file. */
#define MAX_SEGMENT_GAP (2 * MIB)

void code_index_deinit(struct code_index *index)
{
	module_destroy(index->vdso);
	modules_deinit(&index->modules);
	site_deinit(&index->anonymous);
	site_deinit(&index->unmapped);
	jit_maps_deinit(&index->jit_maps);
	free(index->first_unreadable);
}

void code_recheck_mappings(struct code_reader *reader)
{
	tracker_recheck(reader->index->tracker, reader->process);
	reader->mapping = NULL;
}

static struct file_view view_of(const struct code_reader *reader, const struct mapping *mapping)
{
	return (struct file_view){ .tid = reader->tid,
				   .start = mapping->start,
				   .end = mapping->end };
}

static void use_module(struct module *module, const struct code_reader *reader,
		       const struct mapping *mapping)
{
	module->view = view_of(reader, mapping);
	module->is_recent = true;
}

struct module *code_module(struct code_reader *reader, const struct mapping *mapping)
{
	struct code_index *index = reader->index;
	struct module *module = mapping->file->module.data;

	if (!module) {
		const struct file_view view = view_of(reader, mapping);

		module = module_create(&index->modules, mapping->file, &view);
		if (module->is_unreadable && mapping->executable && !index->unreadable_files++)
			index->first_unreadable = xstrdup(mapping->file->path);
	}
	use_module(module, reader, mapping);
	return module;
}

bool code_read_file(struct code_reader *reader, const struct mapping *mapping, u64 file_offset,
		    void *buffer, size_t size)
{
	const struct file_view view = view_of(reader, mapping);
	AUTO_CLOSE int fd = file_open(&reader->index->tracker->files, mapping->file, &view);

	return fd >= 0 && pread(fd, buffer, size, (off_t)file_offset) == (ssize_t)size;
}

static bool read_memory(const struct code_reader *reader, u64 address, void *buffer, size_t size)
{
	struct host *host = reader->index->host;

	return host->read_memory(host, reader->tid, address, buffer, size);
}

bool code_read(struct code_reader *reader, u64 address, void *buffer, size_t size)
{
	const struct mapping *mapping = space_find(reader->process->space, address);

	if (mapping && mapping->kind == MAPPING_FILE)
		return code_read_file(reader, mapping, address - mapping->start + mapping->offset,
				      buffer, size);
	return read_memory(reader, address, buffer, size);
}

static bool holds_address(struct code_reader *reader, const struct mapping *text, u64 address,
			  u64 *in_file)
{
	const struct image *image = code_image(reader, text);

	array_for_each(segment, &image->segments) {
		*in_file = address -
			   (text->start - text->offset + segment->p_offset - segment->p_vaddr);
		if (segment->p_flags & PF_X && image_segment_at(image, *in_file))
			return true;
	}
	return false;
}

static bool is_text(const struct mapping *mapping)
{
	return mapping->executable && mapping->kind == MAPPING_FILE;
}

static const struct mapping *nearest_text(const struct space *space, u64 address, bool upwards)
{
	for (int step = 0; step < MAX_PIECES; step++) {
		const struct mapping *mapping =
			upwards ? space_at_or_above(space, address) : space_below(space, address);

		if (!mapping || is_text(mapping))
			return mapping;
		address = upwards ? mapping->end : mapping->start;
	}
	return NULL;
}

/* Only the nearest text on each side can be that of the binary. */
const struct mapping *code_find_binary(struct code_reader *reader, u64 address, u64 *in_file)
{
	const struct mapping *text = nearest_text(reader->process->space, address, false);

	if (text && holds_address(reader, text, address, in_file))
		return text;
	text = nearest_text(reader->process->space, address, true);
	return text && holds_address(reader, text, address, in_file) ? text : NULL;
}

bool code_read_constant(struct code_reader *reader, u64 address, char *text, size_t size)
{
	u64 in_file;
	const struct mapping *binary = code_find_binary(reader, address, &in_file);
	const GElf_Phdr *segment =
		binary ? image_segment_at(code_image(reader, binary), in_file) : NULL;

	if (!segment || segment->p_flags & PF_W || in_file - segment->p_vaddr >= segment->p_filesz)
		return false;
	size = MIN(size, segment->p_vaddr + segment->p_filesz - in_file);
	return code_read_file(reader, binary, in_file - segment->p_vaddr + segment->p_offset, text,
			      size) &&
	       memchr(text, '\0', size);
}

/* Makes `anonymous` a mapping of `source`'s file, if the code at `address` is that file's. */
static bool adopt_if_copy(struct code_reader *reader, struct mapping *anonymous, u64 address,
			  const struct mapping *source, u64 file_offset)
{
	u8 in_memory[COMPARED_BYTES], in_file[COMPARED_BYTES];
	u64 back = MIN(address - anonymous->start, COMPARED_BYTES / 2);
	struct file *file = source->file;

	if (!image_code_at_offset(code_image(reader, source), file_offset) ||
	    !read_memory(reader, address - back, in_memory, sizeof(in_memory)) ||
	    !code_read_file(reader, source, file_offset - back, in_file, sizeof(in_file)) ||
	    memcmp(in_memory, in_file, sizeof(in_file)) != 0)
		return false;
	file_put(anonymous->file);
	anonymous->file = file_ref(file);
	anonymous->kind = MAPPING_FILE;
	anonymous->offset = file_offset - (address - anonymous->start);
	return true;
}

/*
 * A neighbouring piece of a binary tells where the binary was loaded, and so what belongs at
 * `address`.
 */
static bool adopt_from_neighbour(struct code_reader *reader, struct mapping *anonymous, u64 address,
				 const struct mapping *neighbour)
{
	if (!neighbour || neighbour->kind != MAPPING_FILE ||
	    MAX(neighbour->start, anonymous->start) - MIN(neighbour->end, anonymous->end) >
		    MAX_SEGMENT_GAP)
		return false;

	const struct image *image = code_image(reader, neighbour);

	array_for_each(piece, &image->segments) {
		u64 bias = neighbour->start - neighbour->offset + piece->p_offset - piece->p_vaddr;
		const GElf_Phdr *text = image_segment_at(image, address - bias);

		if (text && adopt_if_copy(reader, anonymous, address, neighbour,
					  address - bias - text->p_vaddr + text->p_offset))
			return true;
	}
	return false;
}

static void look_for_moved_text(struct code_reader *reader, struct mapping *mapping, u64 address)
{
	const struct space *space = reader->process->space;

	mapping->checked_for_moved_text = true;
	if (mapping->file && adopt_if_copy(reader, mapping, address, mapping,
					   address - mapping->start + mapping->offset))
		return;
	if (!adopt_from_neighbour(reader, mapping, address, space_below(space, mapping->start)))
		adopt_from_neighbour(reader, mapping, address,
				     space_at_or_above(space, mapping->end));
}

static struct jit_map *fresh_jit_map(struct code_reader *reader)
{
	struct attachment *attached = &reader->process->jit_map;

	if (!attached->data)
		*attached = (struct attachment){
			.data = jit_map_create(&reader->index->jit_maps, reader->process->pid,
					       reader->tid),
			.destroy = jit_map_destroy,
		};
	jit_map_refresh(attached->data, reader->index->tracker->time);
	return attached->data;
}

bool code_has_jit_map(struct code_reader *reader)
{
	return jit_map_was_found(fresh_jit_map(reader));
}

/* An address in an executable mapping. */
struct code_query {
	struct code_reader *reader;
	struct mapping *mapping;
	u64 address;
	bool is_return;
};

static struct site *site_in_vdso(const struct code_query *query)
{
	struct code_index *index = query->reader->index;

	/* A 32-bit process has another vDSO than the host gives. */
	if (query->mapping->kind != MAPPING_VDSO || query->address <= UINT32_MAX)
		return NULL;
	if (!index->vdso)
		index->vdso = module_create_vdso(&index->modules);
	return module_site(index->vdso, query->address - query->mapping->start, query->is_return);
}

static struct site *site_in_any_file(const struct code_query *query)
{
	const struct mapping *mapping = query->mapping;

	if (mapping->kind != MAPPING_FILE)
		return NULL;
	return module_site(code_module(query->reader, mapping),
			   query->address - mapping->start + mapping->offset, query->is_return);
}

static struct site *site_in_binary(const struct code_query *query)
{
	if (query->mapping->kind != MAPPING_FILE ||
	    !code_module(query->reader, query->mapping)->is_elf)
		return NULL;
	return site_in_any_file(query);
}

static struct site *site_in_moved_text(const struct code_query *query)
{
	if (query->mapping->checked_for_moved_text)
		return NULL;
	look_for_moved_text(query->reader, query->mapping, query->address - query->is_return);
	return site_in_binary(query);
}

static struct site *site_in_perf_map(const struct code_query *query)
{
	return jit_map_find(fresh_jit_map(query->reader), query->address - query->is_return,
			    query->reader->index->tracker->time);
}

/* The first that knows the address names it. Some JIT compilers write their code to a file. */
static struct site *(*const namers[])(const struct code_query *query) = {
	site_in_binary, site_in_vdso, site_in_moved_text, site_in_perf_map, site_in_any_file,
};

static __attribute__((noinline)) struct site *
ask_namers(struct code_reader *reader, struct mapping *mapping, u64 address, bool is_return)
{
	/* The code may have moved, or a copy whose neighbours name it may have taken its place. */
	if (reader->process->has_lost_code &&
	    (!mapping || (mapping->kind != MAPPING_FILE && mapping->kind != MAPPING_VDSO &&
			  !mapping->checked_for_moved_text))) {
		code_recheck_mappings(reader);
		mapping = space_find(reader->process->space, address - is_return);
	}
	if (!mapping || !mapping->executable)
		return NULL;
	reader->mapping = mapping;

	const struct code_query query = {
		.reader = reader, .mapping = mapping, .address = address, .is_return = is_return
	};

	for (size_t i = 0; i < ARRAY_SIZE(namers); i++) {
		struct site *site = namers[i](&query);

		if (site)
			return site;
	}
	reader->index->anonymous.place.dso = "[anon]";
	return &reader->index->anonymous;
}

struct site *code_site_in_other_mapping(struct code_reader *reader, u64 address, bool is_return)
{
	struct mapping *mapping = space_find(reader->process->space, address - is_return);
	struct module *module = mapping && is_text(mapping) ? mapping->file->module.data : NULL;

	if (!module || !module->is_elf)
		return ask_namers(reader, mapping, address, is_return);
	reader->mapping = mapping;
	use_module(module, reader, mapping);
	return module_site(module, address - mapping->start + mapping->offset, is_return);
}
