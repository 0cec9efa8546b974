#include "memory/vtables.h"

#include "base/pool.h"
#include "symbol/demangle.h"

/* A target can point anywhere in its file, so a cache that grows past this starts again. */
#define MAX_CACHED (1 << 16)

struct known_class {
	struct vtable_group group;
	struct class_size size; /* 0 until it is asked for */
};

struct slot {
	u64 start;
	const char *name; /* in `names`; NULL if it has none */
};

struct section {
	u64 start, size;
};

struct vtables {
	struct words words;
	struct section got, plt_got, relocated_constants, constants;
	struct table classes; /* by the start of their groups */
	struct table by_address_point, slots;
	struct pool names;
	struct extents extents;
};

static void destroy_class(void *value)
{
	struct known_class *class = value;

	vtable_group_deinit(&class->group);
	free(class);
}

static void destroy_vtables(void *value)
{
	struct vtables *vtables = value;

	table_clear(&vtables->classes, destroy_class);
	table_clear(&vtables->by_address_point, free);
	table_clear(&vtables->slots, free);
	pool_clear(&vtables->names);
	extents_deinit(&vtables->extents);
	words_deinit(&vtables->words);
	free(vtables);
}

static struct section section_of(Elf *elf, const char *name)
{
	GElf_Shdr header;

	if (!elf_find_section(elf, name, &header))
		return (struct section){};
	return (struct section){ .start = header.sh_addr, .size = header.sh_size };
}

static bool is_in(const struct section *section, u64 address)
{
	return address - section->start < section->size;
}

static struct vtables *vtables_of(struct module *module)
{
	if (module->vtables.data)
		return module->vtables.data;

	struct vtables *vtables = xcalloc(1, sizeof(*vtables));
	Elf *elf = module->image->elf;
	GElf_Ehdr header;

	vtables->words.module = module;
	module->vtables = (struct attachment){ .data = vtables, .destroy = destroy_vtables };
	if (!elf || gelf_getclass(elf) != ELFCLASS64 || !gelf_getehdr(elf, &header))
		return vtables;
	vtables->got = section_of(elf, ".got");
	vtables->plt_got = section_of(elf, ".got.plt");
	vtables->relocated_constants = section_of(elf, ".data.rel.ro");
	if (header.e_type == ET_EXEC)
		vtables->constants = section_of(elf, ".rodata");
	return vtables;
}

static bool may_hold_vtable(const struct vtables *vtables, u64 address)
{
	return is_in(&vtables->relocated_constants, address) || is_in(&vtables->constants, address);
}

static struct known_class *class_at(struct vtables *vtables, u64 address)
{
	u64 start =
		may_hold_vtable(vtables, address) ? rtti_find_group(&vtables->words, address) : 0;
	struct known_class *class = table_get(&vtables->classes, start);

	if (!class && start && vtables->classes.count < MAX_CACHED) {
		class = xcalloc(1, sizeof(*class));
		rtti_read_group(&vtables->words, start, &class->group);
		table_put(&vtables->classes, start, class);
		vtables->words.module->late_bytes +=
			sizeof(*class) +
			class->group.functions.capacity * sizeof(struct virtual_function);
	}
	return class && class->group.name ? class : NULL;
}

static void *remember(struct table *cache, u64 address, void *value)
{
	if (cache->count >= MAX_CACHED)
		table_clear(cache, free);
	table_put(cache, address, value);
	return value;
}

static struct vtable read_vtable(struct vtables *vtables, u64 address_point)
{
	struct module *module = vtables->words.module;
	/* A class with only virtual bases points to the very end of its vtable. */
	u64 inside = address_point - WORD_BYTES;
	const struct span *symbol = spans_find(image_variables(module->image), inside);
	struct word first;

	if (symbol && after_prefix(symbol->name, VTABLE_PREFIX) &&
	    words_read(&vtables->words, symbol->start, &first) && first.is_copied)
		return (struct vtable){ .copied_symbol = first.symbol,
					.offset_in_symbol = address_point - symbol->start };

	struct known_class *class = class_at(vtables, inside);

	if (!class)
		return (struct vtable){};
	array_for_each(part, &class->group.parts) {
		if (part->address_point != address_point)
			continue;
		if (!class->size.least)
			class->size =
				extent_of_class(&vtables->extents, &vtables->words, &class->group);
		return (struct vtable){ .class_name = class->group.name,
					.offset = part->offset,
					.size = class->size };
	}
	return (struct vtable){};
}

struct vtable *vtables_find(struct module *module, u64 address_point)
{
	struct vtables *vtables = vtables_of(module);
	struct vtable *known = table_get(&vtables->by_address_point, address_point);

	if (known)
		return known;

	const struct vtable found = read_vtable(vtables, address_point);

	return remember(&vtables->by_address_point, address_point, xclone(&found, sizeof(found)));
}

static const char *keep_name(struct vtables *vtables, const char *name)
{
	return pool_get(&vtables->names, pool_add_text(&vtables->names, name));
}

void vtables_adopt(struct module *module, struct vtable *copy, const struct vtable *original)
{
	if (!original->class_name)
		return;
	*copy = *original;
	copy->class_name = keep_name(vtables_of(module), original->class_name);
}

static struct slot *new_slot(struct vtables *vtables, u64 start, const char *kind, const char *name)
{
	AUTO_FREE char *text = xasprintf("%s%s", kind, name);
	const struct slot slot = { .start = start, .name = keep_name(vtables, text) };

	return xclone(&slot, sizeof(slot));
}

static const char *target_of(struct image *image, const struct word *word)
{
	if (word->symbol || word->is_imported || !word->value)
		return word->symbol;

	const struct span *target = spans_find_start(image_variables(image), word->value) ?:
					    spans_find_start(&image->functions, word->value);

	return target ? target->name : NULL;
}

static struct slot *read_got_slot(struct vtables *vtables, u64 address)
{
	struct word word;
	const char *target = words_read(&vtables->words, address, &word) ?
				     target_of(vtables->words.module->image, &word) :
				     NULL;

	if (target && *target) {
		AUTO_FREE char *name = demangle(target);

		return new_slot(vtables, address, "GOT entry for ", name);
	}
	if (is_in(&vtables->got, address))
		return new_slot(vtables, vtables->got.start, ".got", "");
	return new_slot(vtables, vtables->plt_got.start, ".got.plt", "");
}

static struct slot *read_vtable_slot(struct vtables *vtables, u64 address)
{
	const struct known_class *class = class_at(vtables, address);

	if (!class || address >= class->group.end)
		return xcalloc(1, sizeof(struct slot));
	return new_slot(vtables, class->group.start, "vtable for ", class->group.name);
}

const char *vtables_name_slot(struct module *module, u64 address, u64 *offset)
{
	struct vtables *vtables = vtables_of(module);
	bool is_in_got = is_in(&vtables->got, address) || is_in(&vtables->plt_got, address);
	u64 aligned = address - address % WORD_BYTES;

	if (!is_in_got && !may_hold_vtable(vtables, address))
		return NULL;

	struct slot *slot = table_get(&vtables->slots, aligned);

	if (!slot) {
		slot = is_in_got ? read_got_slot(vtables, aligned) :
				   read_vtable_slot(vtables, aligned);
		remember(&vtables->slots, aligned, slot);
	}
	if (!slot->name)
		return NULL;
	*offset = address - slot->start;
	return slot->name;
}
