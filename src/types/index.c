#include "types/index.h"

#include "types/ranges.h"

/* Up to this size, every unit may be searched for what the sampled ones only declare. */
#define MAX_SEARCHED_BYTES (32 * MIB)
#define MAX_NESTING 128
#define MAX_UNITS_FOR_A_CLASS 3
#define MAX_RANGES (4 * MIB)

/* A namespace, a struct or another type that has a name. */
struct scope {
	u64 id;
	u32 parent; /* an index plus one, or 0 */
	bool is_local;
	u64 name_hash; /* 0 until it is needed */
};

struct unit_index {
	struct spans functions;
	ARRAY(struct scope) scopes;
	ARRAY(u64) declared_variables;
	struct table variables_by_name; /* made of those on first use */
	bool has_names;
};

struct definition {
	u64 id; /* 0 if there are several that differ */
	u64 size, line;
};

void index_deinit(struct index *index)
{
	array_for_each(each, &index->indexed) {
		free((*each)->functions.all.items);
		free((*each)->scopes.items);
		free((*each)->declared_variables.items);
		table_clear(&(*each)->variables_by_name, NULL);
		free(*each);
	}
	free(index->indexed.items);
	free(index->units.all.items);
	table_clear(&index->variables, NULL);
	table_clear(&index->definitions, free);
}

/* The linker leaves what it discarded at address 0. */
static void add_span(struct spans *spans, u64 start, u64 end, u64 id)
{
	if (start && start < end)
		array_push(&spans->all, (struct span){ .start = start,
						       .size = MIN(end - start, UINT32_MAX),
						       .value = id });
}

static void add_code(struct spans *spans, const struct die *die)
{
	for (struct ranges code = ranges_of_code(die);
	     spans->all.count < MAX_RANGES && ranges_next(&code);)
		add_span(spans, code.start, code.end, die->id);
}

static void read_aranges(struct index *index)
{
	struct bytes all =
		section_read(&index->dwarf->files[0].sections[DEBUG_ARANGES], 0, UINT64_MAX);

	while (bytes_remain(&all)) {
		u64 length = bytes_unsigned(&all, 4);
		struct bytes set = { .next = bytes_skip(&all, length) };

		if (all.failed)
			break;
		set.end = all.next;
		bytes_skip(&set, 2); /* the version */

		u64 unit = bytes_unsigned(&set, 4);

		bytes_skip(&set, 6); /* the sizes of addresses, and padding */
		while (bytes_remain(&set)) {
			u64 start = bytes_unsigned(&set, 8);

			add_span(&index->units, start, start + bytes_unsigned(&set, 8), unit);
		}
	}
	spans_sort(&index->units);
	index->has_aranges = true;
}

/* clang writes no .debug_aranges. */
static void read_roots(struct index *index)
{
	struct die root;

	for (struct dwarf_unit *unit = unit_at(index->dwarf, 0); unit;
	     unit = unit_at(index->dwarf, unit->end)) {
		if (unit_root(unit, &root))
			add_code(&index->units, &root);
	}
	spans_sort(&index->units);
	index->has_all_roots = true;
}

static struct dwarf_unit *unit_of_code(struct index *index, u64 address)
{
	if (!index->has_aranges)
		read_aranges(index);
	if (!index->has_all_roots && !spans_find(&index->units, address))
		read_roots(index);

	const struct span *span = spans_find(&index->units, address);

	return span ? unit_at(index->dwarf, span->value) : NULL;
}

static void add_variable(struct index *index, const struct die *die, bool is_outermost)
{
	struct bytes location = die_block(die, AT_LOCATION);
	u64 operation = bytes_unsigned(&location, 1), address = 0;

	if (operation == DW_OP_addr)
		address = bytes_unsigned(&location, 8);
	else if (operation == DW_OP_addrx)
		address = unit_address(die->unit, bytes_uleb128(&location));
	if (address && !bytes_remain(&location))
		table_put(&index->variables, address, (void *)die->id);
	else if (is_outermost && die_has(die, AT_DECLARATION))
		array_push(&die->unit->index->declared_variables, die->id);
}

static bool is_aggregate(u32 tag)
{
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static void scan_unit(struct index *index, struct dwarf_unit *unit)
{
	struct unit_index *own = unit->index;
	struct scope inside[MAX_NESTING] = {}; /* what the entries at each depth inherit */
	size_t depth = 0;
	struct die die;

	for (u64 id = unit->root; id < unit->end && die_read(index->dwarf, id, &die);
	     id = die.after) {
		struct scope scope = inside[depth];

		scope.id = id;
		if (is_aggregate(die.tag) || die.tag == DW_TAG_namespace ||
		    die.tag == DW_TAG_typedef || die.tag == DW_TAG_enumeration_type) {
			array_push(&own->scopes, scope);
			scope.parent = own->scopes.count;
		} else if (die.tag == DW_TAG_subprogram) {
			add_code(&own->functions, &die);
			scope = (struct scope){ .is_local = true };
		} else if (die.tag == DW_TAG_variable) {
			add_variable(index, &die, depth == 1);
		}
		if (die.has_children && depth + 1 == MAX_NESTING)
			break;
		if (die.has_children)
			inside[++depth] = scope;
		else if (!die.tag && depth)
			depth--;
	}
	spans_sort(&own->functions);
	index->dwarf->bytes_held += own->scopes.capacity * sizeof(struct scope);
}

static struct unit_index *index_of(struct index *index, struct dwarf_unit *unit)
{
	if (!unit->index) {
		unit->index = xcalloc(1, sizeof(*unit->index));
		array_push(&index->indexed, unit->index);
		scan_unit(index, unit);
	}
	return unit->index;
}

u64 index_function(struct index *index, u64 address)
{
	struct dwarf_unit *unit = unit_of_code(index, address);
	const struct span *span =
		unit ? spans_find(&index_of(index, unit)->functions, address) : NULL;

	return span ? span->value : 0;
}

static bool is_small(const struct index *index)
{
	const struct dwarf_file *files = index->dwarf->files;

	return files[0].sections[DEBUG_INFO].size + files[1].sections[DEBUG_INFO].size <=
	       MAX_SEARCHED_BYTES;
}

static void index_all_units(struct index *index)
{
	if (index->has_all_units || !is_small(index))
		return;
	for (u64 first = 0; first <= IN_SHARED_FILE; first += IN_SHARED_FILE) {
		for (struct dwarf_unit *unit = unit_at(index->dwarf, first); unit;
		     unit = unit_at(index->dwarf, unit->end))
			index_of(index, unit);
	}
	index->has_all_units = true;
}

u64 index_variable(struct index *index, u64 start)
{
	if (!table_get(&index->variables, start))
		index_all_units(index);
	return (u64)table_get(&index->variables, start);
}

static const char *name_of(struct index *index, u64 id)
{
	struct die die;

	return die_read(index->dwarf, id, &die) && die_inherit(&die, AT_NAME) ? die_name(&die) :
										NULL;
}

u64 index_declared_variable(struct index *index, u64 near, const char *name)
{
	struct dwarf_unit *unit = near ? unit_at(index->dwarf, near) : NULL;

	if (!unit)
		return 0;

	struct unit_index *own = index_of(index, unit);

	array_for_each(id, &own->declared_variables) {
		const char *declared = name_of(index, *id);

		if (declared)
			table_put(&own->variables_by_name,
				  hash_bytes(declared, strlen(declared), 0), (void *)*id);
	}
	own->declared_variables.count = 0;
	return (u64)table_get(&own->variables_by_name, hash_bytes(name, strlen(name), 0));
}

static int compare_with_scope(const void *id, const void *scope)
{
	return COMPARE(*(const u64 *)id, ((const struct scope *)scope)->id);
}

static struct scope *scope_of(struct index *index, u64 id, struct unit_index **own)
{
	struct dwarf_unit *unit = unit_at(index->dwarf, id);

	*own = unit ? index_of(index, unit) : NULL;
	if (!*own || !(*own)->scopes.count)
		return NULL;
	return bsearch(&id, (*own)->scopes.items, (*own)->scopes.count, sizeof(struct scope),
		       compare_with_scope);
}

static struct scope *parent_of(const struct unit_index *own, const struct scope *scope)
{
	return scope->parent ? &own->scopes.items[scope->parent - 1] : NULL;
}

static u64 name_hash(struct index *index, const struct unit_index *own, struct scope *scope)
{
	if (scope && !scope->name_hash) {
		const char *name = name_of(index, scope->id) ?: "";

		scope->name_hash = hash_bytes(name, strlen(name),
					      name_hash(index, own, parent_of(own, scope)));
	}
	return scope ? scope->name_hash : 0;
}

static void add_definitions(struct index *index, struct unit_index *own)
{
	struct die die;

	if (own->has_names)
		return;
	own->has_names = true;
	array_for_each(scope, &own->scopes) {
		if (scope->is_local || !die_read(index->dwarf, scope->id, &die) ||
		    !is_aggregate(die.tag) || die_has(&die, AT_DECLARATION) ||
		    !die_has(&die, AT_NAME))
			continue;

		const struct definition found = { .id = die.id,
						  .size = die_constant(&die, AT_BYTE_SIZE),
						  .line = die_constant(&die, AT_LINE) };
		u64 hash = name_hash(index, own, scope);
		struct definition *known = table_get(&index->definitions, hash);

		if (!known)
			table_put(&index->definitions, hash, xclone(&found, sizeof(found)));
		else if (known->size != found.size || known->line != found.line)
			known->id = 0;
	}
}

static void add_scope(struct index *index, const struct unit_index *own, const struct scope *scope,
		      bool is_mangled, struct buffer *text)
{
	if (!scope)
		return;

	const char *name = name_of(index, scope->id) ?: "(anonymous namespace)";

	add_scope(index, own, parent_of(own, scope), is_mangled, text);
	if (is_mangled)
		buffer_printf(text, "%zu%s", strlen(name), name);
	else
		buffer_printf(text, "%s::", name);
}

/* Compilers describe a C++ class beside its methods, and the symbols say where those are. */
static void search_beside_methods(struct index *index, const struct unit_index *own,
				  const struct scope *scope, u64 hash)
{
	struct buffer prefix = {};
	int units_left = MAX_UNITS_FOR_A_CLASS;

	buffer_add_text(&prefix, "_ZN");
	add_scope(index, own, scope, true, &prefix);
	buffer_text(&prefix);
	array_for_each(symbol, &index->symbols->all) {
		struct dwarf_unit *unit = strncmp(symbol->name, prefix.data, prefix.length) ?
						  NULL :
						  unit_of_code(index, symbol->start);

		if (!unit || (unit->index && unit->index->has_names))
			continue;
		add_definitions(index, index_of(index, unit));
		if (!--units_left || table_get(&index->definitions, hash))
			break;
	}
	free(prefix.data);
}

u64 index_definition(struct index *index, u64 declaration)
{
	struct unit_index *own;
	struct scope *scope = scope_of(index, declaration, &own);

	if (!scope || scope->is_local)
		return 0;

	u64 hash = name_hash(index, own, scope);

	index_all_units(index);
	for (size_t i = 0;
	     index->has_all_units && !index->has_all_names && i < index->indexed.count; i++)
		add_definitions(index, index->indexed.items[i]);
	index->has_all_names = index->has_all_units;
	if (!index->has_all_units && !table_get(&index->definitions, hash))
		search_beside_methods(index, own, scope, hash);

	const struct definition *found = table_get(&index->definitions, hash);

	return found ? found->id : 0;
}

void index_add_qualifiers(struct index *index, u64 id, struct buffer *name)
{
	struct unit_index *own;
	const struct scope *scope = scope_of(index, id, &own);

	if (scope)
		add_scope(index, own, parent_of(own, scope), false, name);
}
