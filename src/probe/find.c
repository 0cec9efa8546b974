#include "probe/find.h"

#include <fnmatch.h>

#include "base/log.h"
#include "base/parse.h"
#include "base/suggest.h"
#include "symbol/demangle.h"

struct search {
	const struct binary *binary;
	const char *wanted;
	bool is_pattern;
	struct found_functions *found;
	struct suggestions near;
	const char *opaque_resolver; /* the name of an ifunc whose choices are not known */
};

static void add(struct search *search, const char *name, u64 address)
{
	struct go_function go;
	bool is_go = go_table_find(&search->binary->image->go, address, &go);

	array_push(&search->found->all, (struct found_function){ .name = xstrdup(name),
								 .address = address,
								 .is_go = is_go });
}

static bool starts_function(struct image *image, u64 address)
{
	u64 start, size;

	return address && image_function_bounds(image, address, &start, &size) && start == address;
}

/* A resolver names every function that it may choose, unless it looks one up, as in the vDSO. */
static void add_implementations(struct search *search, const struct span *resolver,
				const char *name)
{
	size_t before = search->found->all.count;
	AUTO_BODY struct body body;
	struct opcode opcode;
	u64 pages[32] = {};
	bool is_opaque = body_read(&body, search->binary, resolver->start);

	if (!is_opaque)
		body_follow(&body, 0);
	for (u64 at = 0; !is_opaque && body_next(&body, &at, &opcode); at++)
		is_opaque = opcode.is_call && !opcode.target;
	for (u64 at = 0; !is_opaque && body_next(&body, &at, &opcode); at++) {
		u64 address = opcode.data_size ? 0 : opcode.data;

		if (opcode.page)
			pages[opcode.destination] = opcode.page;
		if (opcode.adds_offset && pages[opcode.source])
			address = pages[opcode.source] + opcode.offset;
		if (body.file.e_type == ET_EXEC && !address)
			address = opcode.constant;
		if (starts_function(search->binary->image, address))
			add(search, name, address);
	}
	if (search->found->all.count == before)
		search->opaque_resolver = resolver->name;
}

static void add_symbol(struct search *search, const struct span *function, const char *name)
{
	if (elf_span_is_resolver(function))
		add_implementations(search, function, name);
	else
		add(search, name, function->start);
}

/* The compiler moves pieces of a function out under such names. They are jumped to, not called. */
static bool is_piece(const char *symbol)
{
	return strstr(symbol, ".cold");
}

/* Demangling every name of a large binary is slow, and seldom needed. */
static void find_symbol(struct search *search, bool takes_old_versions)
{
	array_for_each(function, &search->binary->image->functions.all) {
		if (streq(function->name, search->wanted) &&
		    (takes_old_versions || !elf_span_is_old_version(function)))
			add_symbol(search, function, search->wanted);
	}
}

static bool matches(struct search *search, const char *name)
{
	if (!search->is_pattern)
		suggest_offer(&search->near, name);
	return streq(name, search->wanted) ||
	       (search->is_pattern && !fnmatch(search->wanted, name, FNM_NOESCAPE));
}

static void find_readable(struct search *search)
{
	const struct image *image = search->binary->image;
	struct go_function go;

	array_for_each(function, &image->functions.all) {
		AUTO_FREE char *name = demangle(function->name);

		if (!is_piece(function->name) && matches(search, name))
			add_symbol(search, function, name);
	}
	for (u64 i = 0; i < image->go.function_count; i++) {
		if (go_table_get(&image->go, i, &go) && matches(search, go.name))
			add(search, go.name, go.start);
	}
}

/* Of several names for one function, the shortest is usually the public one. */
static int compare_addresses(const void *left, const void *right)
{
	const struct found_function *a = left, *b = right;

	return COMPARE(a->address, b->address)			 ?:
		       COMPARE(strlen(a->name), strlen(b->name)) ?:
								   strcmp(a->name, b->name);
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(((const struct found_function *)left)->name,
		      ((const struct found_function *)right)->name) ?:
		       compare_addresses(left, right);
}

static void drop_aliases(struct found_functions *found)
{
	size_t kept = 0;

	array_sort(&found->all, compare_addresses);
	array_for_each(function, &found->all) {
		if (kept && found->all.items[kept - 1].address == function->address)
			free(function->name);
		else
			found->all.items[kept++] = *function;
	}
	found->all.count = kept;
	array_sort(&found->all, compare_names);
}

static int report_nothing(struct search *search)
{
	const char *path = search->binary->image->path;

	if (search->opaque_resolver)
		return log_error(
			"'%s' in %s looks its implementation up when the program loads: probe that one, by the name that samples show",
			search->opaque_resolver, path);
	return log_error(
		"no function %s'%s' in %s: %s", search->is_pattern ? "matches " : "",
		search->wanted, path,
		suggest_text(&search->near,
			     "install its debug symbols, or give an address such as 0x41230"));
}

int functions_find(struct found_functions *found, const struct binary *binary, const char *wanted)
{
	struct search search = {
		.binary = binary, .wanted = wanted, .found = found, .near = { .typed = wanted }
	};
	u64 address;

	if (after_prefix(wanted, "0x") && parse_u64(wanted, &address))
		add(&search, wanted, address);
	for (int is_second = 0; is_second <= 1 && !found->all.count; is_second++)
		find_symbol(&search, is_second);
	if (!found->all.count && !search.opaque_resolver)
		find_readable(&search);
	/* Only now, since the names of Go's methods and of C++'s operators have stars too. */
	search.is_pattern = is_pattern(wanted);
	if (!found->all.count && search.is_pattern)
		find_readable(&search);
	drop_aliases(found);
	return found->all.count ? 0 : report_nothing(&search);
}

void functions_deinit(struct found_functions *found)
{
	array_for_each(function, &found->all)
		free(function->name);
	free(found->all.items);
}
