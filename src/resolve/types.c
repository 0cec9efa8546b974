#include "resolve/types.h"

#include "memory/classes.h"
#include "memory/dwarf_types.h"

void types_deinit(struct types *types)
{
	dwarf_types_destroy(types->dwarf);
	classes_destroy(types->classes);
}

void types_describe(struct types *types, const struct type_question *question,
		    struct field keys[TYPE_KEYS])
{
	struct data_type found = {};
	const char *source = NULL;

	types->dwarf = types->dwarf ?: dwarf_types_create();
	types->classes = types->classes ?: classes_create();
	if (dwarf_types_describe(types->dwarf, question, &found))
		source = "dwarf";
	else if (classes_describe(types->classes, question, &found))
		source = "vtable";
	keys[0] = field_of_text("type", source ? found.name : NULL);
	keys[1] = field_of_text("member", source ? found.member : NULL);
	keys[2] = field_of_text("type_source", source);
}
