#include "memory/region.h"

#include "memory/vtables.h"

#define PAGE_MASK (~(u64)4095)
#define MAX_STACK_GROWTH (8 * MIB)
#define MAX_GUARD_BYTES (64 * KIB)
#define NODE_TRUSTED_NS (100 * NS_PER_MS)

void regions_deinit(struct regions *regions)
{
	for (size_t i = 0; i < ARRAY_SIZE(regions->labels); i++)
		free(regions->labels[i].text.data);
}

/* Where the page is now, which is at most a moment after the sample. */
static int node_of(struct regions *regions, const struct code_reader *reader, u64 address)
{
	u64 page = address & PAGE_MASK, time = reader->index->tracker->time;
	struct page_node *cached = &regions->nodes[(page >> 12) % NODE_CACHE_SIZE];
	struct host *host = reader->index->host;

	if (cached->page != page || cached->pid != reader->process->pid ||
	    time - cached->time > NODE_TRUSTED_NS) {
		*cached = (struct page_node){ .page = page,
					      .time = time,
					      .pid = reader->process->pid };
		cached->node = host->node_of_page(host, reader->tid, page);
	}
	return cached->node;
}

/* Returns the mapping that ends where this one starts, or NULL. */
static const struct mapping *adjoining_below(const struct code_reader *reader,
					     const struct mapping *mapping)
{
	const struct mapping *below = space_below(reader->process->space, mapping->start);

	return below && below->end == mapping->start ? below : NULL;
}

/*
 * A thread library puts a small guard, the stack and the thread's own block in a row. The kernel
 * may merge the guard with a mapping below it, and before 6.7 the rest with one above.
 */
static void mark_stack(const struct code_reader *reader, struct mapping *mapping,
		       u64 thread_pointer)
{
	if (reader->tid == reader->process->pid || mapping->kind != MAPPING_ANONYMOUS ||
	    thread_pointer - mapping->start >= mapping->end - mapping->start)
		return;

	const struct mapping *guard = adjoining_below(reader, mapping);

	if (!guard || !guard->is_guard)
		return;

	u64 page = getpagesize();
	bool is_at_end = mapping->end - thread_pointer <= 2 * page;

	if (is_at_end || guard->end - guard->start <= MAX_GUARD_BYTES) {
		mapping->stack_of = reader->tid;
		mapping->stack_end = is_at_end ? mapping->end : roundup(thread_pointer + 1, page);
	}
}

/* A fault that grows the main stack comes before the record of that growth. */
static struct mapping *find_mapping(struct space *space, u64 address)
{
	struct mapping *mapping = space_find(space, address) ?: space_at_or_above(space, address);

	if (!mapping || mapping->start <= address)
		return mapping;
	if (mapping->kind == MAPPING_STACK && mapping->start - address < MAX_STACK_GROWTH)
		return mapping;
	return NULL;
}

/* What a namer is given. */
struct data_query {
	struct code_reader *reader;
	const struct mapping *mapping;
	struct region_label *label;
};

/* A binary's zeroed data is anonymous, after its last piece. */
static bool name_in_binary(const struct data_query *query, struct datum *datum)
{
	struct code_reader *reader = query->reader;
	const struct mapping *below = adjoining_below(reader, query->mapping);
	u64 in_file;

	if (query->mapping->kind != MAPPING_FILE && !(below && below->kind == MAPPING_FILE))
		return false;

	const struct mapping *text = code_find_binary(reader, datum->address, &in_file);

	if (!text)
		return false;
	datum->region = text->file->path;

	struct module *module = code_module(reader, text);

	datum->variable = image_variable(module->image, in_file, &datum->variable_offset) ?:
				  vtables_name_slot(module, in_file, &datum->variable_offset);
	return true;
}

/* `stack_of` is 0 for a label with the mapping's range. */
static const char *label_with_numbers(struct region_label *label, const struct mapping *mapping,
				      u32 stack_of)
{
	if (label->of.start != mapping->start || label->of.end != mapping->end ||
	    label->of.kind != mapping->kind || label->of.stack_of != stack_of) {
		label->of = *mapping;
		label->of.stack_of = stack_of;
		label->text.length = 0;
		if (stack_of)
			buffer_printf(&label->text, "[stack:%u]", stack_of);
		else
			buffer_printf(&label->text, "[%s:%#lx-%#lx]",
				      mapping->kind == MAPPING_SHARED ? "shared" : "anon",
				      mapping->start, mapping->end);
	}
	return buffer_text(&label->text);
}

static const char *label_of(struct region_label *label, const struct code_reader *reader,
			    const struct mapping *mapping, u64 address)
{
	switch (mapping->kind) {
	case MAPPING_FILE:
		return mapping->file->path;
	case MAPPING_HEAP:
		return "[heap]";
	case MAPPING_VDSO:
		return "[vdso]";
	case MAPPING_VVAR:
		return "[vvar]";
	case MAPPING_KERNEL_MADE:
		return NULL;
	case MAPPING_STACK:
		return label_with_numbers(label, mapping, reader->process->pid);
	default:
		return label_with_numbers(label, mapping,
					  address < mapping->stack_end ? mapping->stack_of : 0);
	}
}

static bool name_by_mapping(const struct data_query *query, struct datum *datum)
{
	datum->region = label_of(query->label, query->reader, query->mapping, datum->address);
	return true;
}

/* Each in turn adds what it knows of an address, and returns true if the rest need not be asked. */
static bool (*const namers[])(const struct data_query *query, struct datum *datum) = {
	name_in_binary,
	name_by_mapping,
};

struct datum regions_describe(struct regions *regions, struct code_reader *reader, u64 address,
			      const struct sample_payload *payload, int slot)
{
	struct datum datum = { .address = address, .node = NODE_UNKNOWN };

	if (!address || is_kernel_address(address)) {
		datum.region = address ? "[kernel]" : NULL;
		return datum;
	}

	struct mapping *mapping = find_mapping(reader->process->space, address);

	if (!mapping) {
		code_recheck_mappings(reader);
		mapping = find_mapping(reader->process->space, address);
	}
	if (!mapping)
		return datum;
	datum.node = node_of(regions, reader, address);
	mark_stack(reader, mapping, payload->thread_pointer);
	/* The kernel reports the heap's first piece before it calls it the heap. */
	if (mapping->kind == MAPPING_ANONYMOUS && mapping->start == payload->heap_start)
		mapping->kind = MAPPING_HEAP;

	const struct data_query query = { .reader = reader,
					  .mapping = mapping,
					  .label = &regions->labels[slot] };

	for (size_t i = 0; i < ARRAY_SIZE(namers); i++) {
		if (namers[i](&query, &datum))
			break;
	}
	return datum;
}
