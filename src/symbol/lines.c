/* dwarf_getscopes() walks a whole compile unit for each address, so functions are indexed here. */
#include "symbol/lines.h"

#include <dwarf.h>

#define MAX_NESTING 256

static void add_ranges(struct spans *spans, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		/* The linker leaves the functions that it discarded at address 0. */
		if (start && start < end)
			array_push(&spans->all, (struct span){ .start = start,
							       .size = MIN(end - start, UINT32_MAX),
							       .value = dwarf_dieoffset(die) });
	}
}

/* Not by .debug_aranges, which clang omits; nor by dwarf_get_units(), which opens .dwo files. */
static void index_units(struct lines *lines)
{
	size_t header_size;
	Dwarf_Die unit;

	for (Dwarf_Off at = 0, next;
	     !dwarf_nextcu(lines->dwarf, at, &next, &header_size, NULL, NULL, NULL); at = next) {
		if (dwarf_offdie(lines->dwarf, at + header_size, &unit))
			add_ranges(&lines->units, &unit);
	}
	spans_sort(&lines->units);
	lines->indexed = true;
}

static void index_functions(struct spans *functions, Dwarf_Die *parent, int depth)
{
	Dwarf_Die die;

	if (depth > MAX_NESTING || dwarf_child(parent, &die))
		return;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram)
			add_ranges(functions, &die);
		/*
		 * Lambdas and local classes keep their code inside the function that declares them.
		 */
		if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type &&
		    dwarf_haschildren(&die) > 0)
			index_functions(functions, &die, depth + 1);
	} while (!dwarf_siblingof(&die, &die));
}

static const struct span *find_function(struct lines *lines, Dwarf_Die *unit, u64 address)
{
	struct spans *functions = table_get(&lines->functions_by_unit, dwarf_dieoffset(unit));

	if (!functions) {
		functions = xcalloc(1, sizeof(*functions));
		index_functions(functions, unit, 0);
		spans_sort(functions);
		table_put(&lines->functions_by_unit, dwarf_dieoffset(unit), functions);
	}
	return spans_find(functions, address);
}

/* Moves `scope` to its child that holds `address`. */
static bool descend(Dwarf_Die *scope, u64 address)
{
	if (dwarf_child(scope, scope))
		return false;
	do {
		int tag = dwarf_tag(scope);

		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(scope, address) > 0)
			return true;
	} while (!dwarf_siblingof(scope, scope));
	return false;
}

static const char *function_name(Dwarf_Die *inlined)
{
	Dwarf_Attribute name;

	return dwarf_formstring(dwarf_attr_integrate(inlined, DW_AT_linkage_name, &name) ?:
					dwarf_attr_integrate(inlined, DW_AT_name, &name));
}

static void set_call_site(struct source_frame *caller, Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (!dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) &&
	    !dwarf_getsrcfiles(unit, &files, NULL))
		caller->file = dwarf_filesrc(files, file, NULL, NULL);
	if (!dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line))
		caller->line = line;
}

/* Fills `frames` outermost first, all but the innermost one's line. Returns how many. */
static size_t find_inlined(struct lines *lines, Dwarf_Die *unit, u64 address,
			   struct source_frame *frames)
{
	const struct span *function = find_function(lines, unit, address);
	size_t count = 1;
	Dwarf_Die scope;

	frames[0] = (struct source_frame){};
	if (!function || !dwarf_offdie(lines->dwarf, function->value, &scope))
		return count;
	while (count < MAX_INLINE_DEPTH && descend(&scope, address)) {
		if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
			continue;
		set_call_site(&frames[count - 1], unit, &scope);
		frames[count++] = (struct source_frame){ .function = function_name(&scope) };
	}
	return count;
}

size_t lines_find(struct lines *lines, u64 address, struct source_frame frames[MAX_INLINE_DEPTH])
{
	struct source_frame outermost_first[MAX_INLINE_DEPTH];
	Dwarf_Die unit;
	int number;

	if (lines->dwarf && !lines->indexed)
		index_units(lines);

	const struct span *found = spans_find(&lines->units, address);

	if (!found || !dwarf_offdie(lines->dwarf, found->value, &unit))
		return 0;

	size_t count = find_inlined(lines, &unit, address, outermost_first);
	Dwarf_Line *line = dwarf_getsrc_die(&unit, address);

	for (size_t i = 0; i < count; i++)
		frames[i] = outermost_first[count - 1 - i];
	if (line && !dwarf_lineno(line, &number)) {
		frames[0].file = dwarf_linesrc(line, NULL, NULL);
		frames[0].line = number;
	}
	return count;
}

static void destroy_spans(void *value)
{
	struct spans *spans = value;

	free(spans->all.items);
	free(spans);
}

void lines_deinit(struct lines *lines)
{
	free(lines->units.all.items);
	table_clear(&lines->functions_by_unit, destroy_spans);
}
