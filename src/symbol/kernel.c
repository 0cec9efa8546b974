#include "symbol/kernel.h"

#include "base/alloc.h"

#define CORE_DSO "[kernel]"

struct kernel_place {
	struct place place;
	char text[];
};

static struct kernel_place *parse_name(const char *printed)
{
	size_t size = strlen(printed) + 1;
	struct kernel_place *named = xcalloc(1, sizeof(*named) + size);
	char *text = memcpy(named->text, printed, size), *offset = strstr(text, "+0x"),
	     *module = strstr(text, " [");

	named->place.dso = module				     ? module + 1 :
			   after_prefix(text, "bpf_prog_") && offset ? "[bpf]" :
								       CORE_DSO;
	/* An address that has no symbol is printed as a bare number. */
	if (offset) {
		*offset = '\0';
		named->place.sym = text;
	}
	return named;
}

struct place *kernel_place(struct kernel_names *names, u64 address, bool is_return)
{
	u64 inside = address - is_return;
	struct kernel_place *named =
		table_get(&names->core, inside) ?: table_get(&names->loadable, inside);

	if (!named) {
		named = parse_name(names->look_up(names->context, inside) ?: "");
		table_put(named->place.sym && streq(named->place.dso, CORE_DSO) ? &names->core :
										  &names->loadable,
			  inside, named);
	}
	return &named->place;
}

static void destroy_place(void *value)
{
	free(((struct kernel_place *)value)->place.memo);
	free(value);
}

void kernel_names_forget_loadable(struct kernel_names *names)
{
	table_clear(&names->loadable, destroy_place);
}

void kernel_names_deinit(struct kernel_names *names)
{
	kernel_names_forget_loadable(names);
	table_clear(&names->core, destroy_place);
}
