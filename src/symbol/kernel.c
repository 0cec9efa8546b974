#include "symbol/kernel.h"

#include "base/alloc.h"

#define CORE_DSO "[kernel]"

/* The site's strings follow it in the same block. */
static struct site *make_site(const char *printed)
{
	size_t size = strlen(printed) + 1;
	struct site *site = xcalloc(1, sizeof(*site) + size);
	char *text = memcpy(site + 1, printed, size), *offset = strstr(text, "+0x"),
	     *module = strstr(text, " [");

	site->place.kind = PLACE_KERNEL;
	if (module)
		site->place.dso = module + 1;
	else
		site->place.dso = after_prefix(text, "bpf_prog_") && offset ? "[bpf]" : CORE_DSO;
	/* An address that has no symbol is printed as a bare number. */
	if (offset) {
		*offset = '\0';
		site->place.sym = text;
	}
	return site;
}

struct place *kernel_place(struct kernel_names *names, u64 address, bool is_return)
{
	u64 inside = address - is_return;
	struct site *site = table_get(&names->core, inside) ?: table_get(&names->loadable, inside);

	if (!site) {
		site = make_site(names->host->kernel_name(names->host, inside) ?: "");

		bool is_core = site->place.sym && streq(site->place.dso, CORE_DSO);

		table_put(is_core ? &names->core : &names->loadable, inside, site);
	}
	site->is_recent = true;
	return &site->place;
}

void kernel_names_forget_idle(struct kernel_names *names)
{
	sites_forget_idle(&names->core);
	sites_forget_idle(&names->loadable);
}

void kernel_names_forget_loadable(struct kernel_names *names)
{
	table_clear(&names->loadable, site_destroy);
}

void kernel_names_deinit(struct kernel_names *names)
{
	kernel_names_forget_loadable(names);
	table_clear(&names->core, site_destroy);
}
