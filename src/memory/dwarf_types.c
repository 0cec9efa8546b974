#include "memory/dwarf_types.h"

#include "types/catalog.h"

struct dwarf_types {
	struct buffer member;
};

/* It hangs from a module, and goes when that is dropped. */
struct module_types {
	struct debug_file own, shared;
	struct type_catalog catalog;
	size_t bytes_counted; /* in the module's size */
};

/* A module, as the sampled thread has it mapped. */
struct mapped_module {
	struct code_reader *reader;
	struct module *module;
	u64 text; /* any address in its code */
};

struct dwarf_types *dwarf_types_create(void)
{
	return xcalloc(1, sizeof(struct dwarf_types));
}

void dwarf_types_destroy(struct dwarf_types *state)
{
	if (state)
		free(state->member.data);
	free(state);
}

static void destroy_module_types(void *data)
{
	struct module_types *types = data;

	type_catalog_deinit(&types->catalog);
	debugfile_close(&types->own);
	debugfile_close(&types->shared);
	free(types);
}

/* The file that dwz moved some of the DWARF to. */
static struct debug_file open_shared(struct module *module, Elf *debug)
{
	if (!debug)
		return (struct debug_file){ .fd = -1 };

	const struct debug_search search = module_search(module);

	return debugfile_find_shared(debug, &search);
}

/* Returns NULL if the module has no DWARF. */
static struct module_types *types_of(struct module *module)
{
	struct module_types *types = module->types.data;

	if (!types) {
		types = xcalloc(1, sizeof(*types));
		module->types =
			(struct attachment){ .data = types, .destroy = destroy_module_types };
		types->own = module_open_with_section(module, ".debug_info");
		types->shared = open_shared(module, types->own.elf);
		type_catalog_init(&types->catalog, &module->image->functions);
		dwarf_add_file(&types->catalog.dwarf, types->own.elf, types->own.fd, false);
		dwarf_add_file(&types->catalog.dwarf, types->shared.elf, types->shared.fd, true);
	}
	return types->own.elf ? types : NULL;
}

static bool read_binary(void *context, u64 address, void *buffer, size_t size)
{
	const struct mapped_module *mapped = context;
	const struct mapping *text = space_find(mapped->reader->process->space, mapped->text);
	const GElf_Phdr *segment = image_segment_at(mapped->module->image, address);

	return segment && text && text->file &&
	       code_read_file(mapped->reader, text, address - segment->p_vaddr + segment->p_offset,
			      buffer, size);
}

static const char *find_variable(void *context, u64 address, u64 *offset)
{
	const struct mapped_module *mapped = context;

	return image_variable(mapped->module->image, address, offset);
}

static struct binary binary_of(struct mapped_module *mapped)
{
	GElf_Ehdr header;

	return (struct binary){ .read = read_binary,
				.variable = find_variable,
				.context = mapped,
				.is_fixed = gelf_getehdr(mapped->module->image->elf, &header) &&
					    header.e_type == ET_EXEC };
}

static bool spell(struct dwarf_types *state, struct position at, s64 size, struct data_type *answer)
{
	struct touched touched;

	state->member.length = 0;
	if (layout_find(at, size, USED_AS_ANYTHING, &touched, &state->member) != FITS)
		return false;
	/* `void *` says nothing, and another source may know more. */
	if (touched.type->kind == TYPE_POINTER && !type_pointee(touched.type))
		return false;
	answer->name = type_name(touched.type);
	answer->member = state->member.length ? buffer_text(&state->member) : NULL;
	return true;
}

static void count_bytes(struct module *module, struct module_types *types)
{
	module->late_bytes += types->catalog.dwarf.bytes_held - types->bytes_counted;
	types->bytes_counted = types->catalog.dwarf.bytes_held;
}

static bool describe_by_instruction(struct dwarf_types *state, const struct type_question *question,
				    struct data_type *answer)
{
	const struct site *site = is_kernel_address(question->ip) ?
					  NULL :
					  code_site(question->reader, question->ip, false);
	struct module_types *types = site && site->module ? types_of(site->module) : NULL;

	if (!types)
		return false;

	struct mapped_module mapped = { .reader = question->reader,
					.module = site->module,
					.text = question->ip };
	const struct binary binary = binary_of(&mapped);
	const struct typed_access *access =
		type_catalog_access(&types->catalog, &binary, site->address);
	bool is_known = access && spell(state, access->at, access->size, answer);

	count_bytes(mapped.module, types);
	return is_known;
}

/* The address says what a global is, even to code that has no DWARF of its own. */
static bool describe_by_address(struct dwarf_types *state, const struct type_question *question,
				struct data_type *answer)
{
	u64 address;
	const struct mapping *text =
		code_find_binary(question->reader, question->datum->address, &address);
	struct mapped_module mapped = { .reader = question->reader,
					.module =
						text ? code_module(question->reader, text) : NULL };
	struct module_types *types = mapped.module ? types_of(mapped.module) : NULL;

	if (!types)
		return false;

	const struct binary binary = binary_of(&mapped);
	struct value global = global_at(&types->catalog.types, &binary, 0, address);
	bool is_known = global.kind == VALUE_POINTER && spell(state, global.at, 1, answer);

	count_bytes(mapped.module, types);
	return is_known;
}

bool dwarf_types_describe(struct dwarf_types *state, const struct type_question *question,
			  struct data_type *answer)
{
	bool is_known = describe_by_instruction(state, question, answer);

	if (is_known && answer->member)
		return true;
	return (question->datum->variable && describe_by_address(state, question, answer)) ||
	       is_known;
}
