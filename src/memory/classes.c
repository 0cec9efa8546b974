#include "memory/classes.h"

#include <stdio.h>

#include "memory/base.h"
#include "memory/vtables.h"

#define MAX_UNPROVEN_OFFSET (64 * KIB)

struct classes {
	char member[sizeof("+0x") + 2 * sizeof(u64)];
};

struct classes *classes_create(void)
{
	return xcalloc(1, sizeof(struct classes));
}

void classes_destroy(struct classes *state)
{
	free(state);
}

static const struct span *find_variable(struct image *image, const char *name)
{
	array_for_each(variable, &image_variables(image)->all) {
		if (streq(variable->name, name))
			return variable;
	}
	return NULL;
}

/* A program can hold a copy of a library's vtable, which is blank in its own file. */
static void fill_from_original(struct code_reader *reader, struct module *owner,
			       struct vtable *copy)
{
	const char *symbol = copy->copied_symbol;

	copy->copied_symbol = NULL;
	space_for_each(mapping, reader->process->space) {
		if (!mapping->executable || mapping->kind != MAPPING_FILE)
			continue;

		struct module *library = code_module(reader, mapping);
		const struct span *original =
			library == owner ? NULL : find_variable(library->image, symbol);

		if (original) {
			vtables_adopt(
				owner, copy,
				vtables_find(library, original->start + copy->offset_in_symbol));
			return;
		}
	}
}

static const struct vtable *vtable_at(struct code_reader *reader, u64 address)
{
	const struct mapping *mapping = space_find(reader->process->space, address);
	u64 in_file;

	/* Most first words point to the heap, or nowhere. */
	if (!mapping || mapping->kind != MAPPING_FILE || address % sizeof(u64))
		return NULL;

	const struct mapping *text = code_find_binary(reader, address, &in_file);

	if (!text)
		return NULL;

	struct module *module = code_module(reader, text);
	struct vtable *vtable = vtables_find(module, in_file);

	if (vtable->copied_symbol)
		fill_from_original(reader, module, vtable);
	return vtable->class_name ? vtable : NULL;
}

/* An address within an object. */
struct finding {
	const struct vtable *vtable; /* NULL if there is none */
	u64 offset;
};

/* With `is_member`, the code addresses it as one: at a fixed, small distance from the object. */
static struct finding find_in_object(const struct type_question *question,
				     const struct peek *object, bool is_member)
{
	const struct vtable *vtable = vtable_at(question->reader, object->value);

	if (!vtable)
		return (struct finding){};

	u64 offset = question->datum->address - object->address + vtable->offset;
	bool is_inside = offset < vtable->size.least ||
			 (is_member && !vtable->size.is_exact && offset < MAX_UNPROVEN_OFFSET);

	return (struct finding){ .vtable = is_inside ? vtable : NULL, .offset = offset };
}

/*
 * The base may point to a plain member, while another register holds the object around it. Not on a
 * stack, where dead objects keep their vtable pointers.
 */
static struct finding find_around(const struct type_question *question)
{
	const char *region = question->datum->region;
	struct peek objects[FIRST_WORDS];
	size_t count =
		region && !after_prefix(region, "[stack") ? base_list_all(question, objects) : 0;
	const struct peek *nearest = NULL;

	for (const struct peek *object = objects; object < objects + count; object++) {
		if (object->value && object->address <= question->datum->address &&
		    (!nearest || object->address > nearest->address) &&
		    find_in_object(question, object, false).vtable)
			nearest = object;
	}
	return nearest ? find_in_object(question, nearest, false) : (struct finding){};
}

bool classes_describe(struct classes *state, const struct type_question *question,
		      struct data_type *answer)
{
	struct finding found = {};
	struct peek base;
	bool is_indexed;

	/* BPF reads no words for an access by the kernel. */
	if (is_kernel_address(question->ip) || !question->datum->address)
		return false;
	if (base_of_access(question, &base, &is_indexed))
		found = find_in_object(question, &base, !is_indexed);
	if (!found.vtable)
		found = find_around(question);
	if (!found.vtable)
		return false;
	snprintf(state->member, sizeof(state->member), "+0x%lx", found.offset);
	*answer = (struct data_type){ .name = found.vtable->class_name, .member = state->member };
	return true;
}
