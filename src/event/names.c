#include "event/names.h"

static bool is_dash(char character)
{
	return character == '-' || character == '_';
}

bool builtin_name_is(const char *typed, const char *name)
{
	while (*typed && (*typed == *name || (is_dash(*typed) && is_dash(*name)))) {
		typed++;
		name++;
	}
	return !*typed && !*name;
}

const struct builtin *builtin_find(const struct builtin *table, const char *typed)
{
	for (; table->name; table++) {
		if (builtin_name_is(typed, table->name) ||
		    (table->alias && builtin_name_is(typed, table->alias)))
			return table;
	}
	return NULL;
}

void builtin_for_each(const struct builtin *table, const char *description, name_visitor *visit,
		      void *context)
{
	for (; table->name; table++)
		visit(context, table->name, description);
}
