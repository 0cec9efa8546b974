#include "types/graph.h"

#include "types/ranges.h"

#define MAX_FUNCTION_BYTES (512 * KIB)
#define MAX_PARTS 64
#define MAX_CASES 65536
/* How far before an indirect jump its table is looked for. */
#define MAX_DISTANCE_TO_TABLE 12

struct jump_table {
	u64 address;
	size_t entry_size;
	u32 first_vertex; /* 0 if it has no cases, and so is something else */
};

struct jump_tables {
	ARRAY(struct jump_table) all;
};

u32 graph_first_from(const struct graph *graph, u64 address)
{
	u32 low = 0, high = graph->instructions;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (graph->vertices.items[middle].step.address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Returns the index plus one, or 0. */
static u32 vertex_at(const struct graph *graph, u64 address)
{
	u32 index = graph_first_from(graph, address);

	if (index == graph->instructions || graph->vertices.items[index].step.address != address)
		return 0;
	return index + 1;
}

static bool decode_part(struct graph *graph, const struct span *part, const struct binary *binary)
{
	AUTO_FREE u8 *code = xrealloc(NULL, part->size);
	struct vertex vertex = {};

	if (!binary->read(binary->context, part->start, code, part->size))
		return false;
	for (u32 at = 0; at < part->size; at += vertex.step.length) {
		if (!step_decode(code + at, part->size - at, part->start + at, &vertex.step))
			return false;
		vertex.goes_on =
			vertex.step.kind < STEP_JUMP && at + vertex.step.length < part->size;
		array_push(&graph->vertices, vertex);
	}
	return true;
}

static int compare_parts(const void *left, const void *right)
{
	return COMPARE(((const struct span *)left)->start, ((const struct span *)right)->start);
}

static bool decode_function(struct graph *graph, const struct die *function,
			    const struct binary *binary)
{
	struct span parts[MAX_PARTS];
	size_t count = 0, room = MAX_FUNCTION_BYTES;

	for (struct ranges code = ranges_of_code(function); ranges_next(&code);) {
		if (count == MAX_PARTS || code.end - code.start > room)
			return false;
		room -= code.end - code.start;
		if (code.start < code.end)
			parts[count++] =
				(struct span){ .start = code.start, .size = code.end - code.start };
	}
	if (!count)
		return false;

	/* Compilers list the part with the entry first, and the cold one after it. */
	u64 entry = parts[0].start;

	qsort(parts, count, sizeof(*parts), compare_parts);
	for (size_t i = 0; i < count; i++) {
		if (!decode_part(graph, &parts[i], binary))
			return false;
	}
	graph->instructions = graph->vertices.count;
	graph->entry = graph_first_from(graph, entry);
	return graph->entry < graph->instructions;
}

/* A table has addresses, as in `table(,%index,8)`, or distances, after `lea table(%rip)`. */
static struct jump_table table_named_by(const struct step *step)
{
	const struct memory_operand *memory = &step->memory;

	if (step->kind == STEP_ADDRESS && memory->is_absolute)
		return (struct jump_table){ .address = memory->displacement,
					    .entry_size = sizeof(s32) };
	if (memory->is_read && memory->base == NO_REGISTER && memory->scale == sizeof(u64))
		return (struct jump_table){ .address = memory->displacement,
					    .entry_size = sizeof(u64) };
	return (struct jump_table){};
}

static int compare_tables(const void *left, const void *right)
{
	return COMPARE(((const struct jump_table *)left)->address,
		       ((const struct jump_table *)right)->address);
}

static void add_branch(struct graph *graph, u32 target)
{
	array_push(&graph->vertices,
		   (struct vertex){ .step.kind = STEP_BRANCH, .target = target, .goes_on = true });
}

/* Returns the first of the branches from `first` on, as an index plus one; or 0 for none. */
static u32 end_branches(struct graph *graph, size_t first)
{
	if (graph->vertices.count == first)
		return 0;
	graph->vertices.items[graph->vertices.count - 1].goes_on = false;
	return first + 1;
}

/* Its length is unknown. Cases too many only add paths, which makes less known and nothing wrong.
 */
static void read_cases(struct graph *graph, struct jump_table *table, u64 end,
		       const struct binary *binary)
{
	size_t first = graph->vertices.count;

	for (u64 at = table->address, entry = 0;
	     at < end && graph->vertices.count - graph->instructions < MAX_CASES &&
	     binary->read(binary->context, at, &entry, table->entry_size);
	     at += table->entry_size) {
		u32 target = vertex_at(graph, table->entry_size == sizeof(u64) ?
						      entry :
						      table->address + (s32)entry);

		if (!target)
			break;
		add_branch(graph, target);
	}
	table->first_vertex = end_branches(graph, first);
}

/* Returns the vertex that leads to every table. */
static u32 read_tables(struct graph *graph, struct jump_tables *tables, const struct binary *binary)
{
	size_t kept = 0;

	array_for_each(vertex, &graph->vertices) {
		if (table_named_by(&vertex->step).address)
			array_push(&tables->all, table_named_by(&vertex->step));
	}
	array_sort(&tables->all, compare_tables);
	array_for_each(table, &tables->all) {
		if (!kept || table->address != tables->all.items[kept - 1].address)
			tables->all.items[kept++] = *table;
	}
	tables->all.count = kept;
	for (size_t i = 0; i < kept; i++)
		read_cases(graph, &tables->all.items[i],
			   i + 1 < kept ? tables->all.items[i + 1].address : UINT64_MAX, binary);

	size_t first = graph->vertices.count;

	array_for_each(table, &tables->all) {
		if (table->first_vertex)
			add_branch(graph, table->first_vertex);
	}
	return end_branches(graph, first);
}

static u32 cases_of(const struct graph *graph, u32 jump, const struct jump_tables *tables,
		    u32 any_table)
{
	for (u32 back = 0; any_table && back <= MIN(jump, MAX_DISTANCE_TO_TABLE); back++) {
		const struct vertex *vertex = &graph->vertices.items[jump - back];
		const struct jump_table named = table_named_by(&vertex->step);
		const struct jump_table *table =
			bsearch(&named, tables->all.items, tables->all.count, sizeof(named),
				compare_tables);

		if (back && !vertex->goes_on)
			break;
		if (table && table->first_vertex)
			return table->first_vertex;
		/* After an epilogue, it is a tail call. */
		if (vertex->step.kind == STEP_POP || vertex->step.kind == STEP_LEAVE ||
		    (vertex->step.kind == STEP_ADD && vertex->step.destination == STACK_REGISTER))
			return 0;
	}
	return any_table;
}

static void link_jumps(struct graph *graph, const struct binary *binary)
{
	struct jump_tables tables = {};
	bool has_tables = false;
	u32 any_table = 0;

	for (u32 i = 0; i < graph->instructions; i++) {
		enum step_kind kind = graph->vertices.items[i].step.kind;

		if (kind == STEP_INDIRECT_JUMP && !has_tables) {
			any_table = read_tables(graph, &tables, binary);
			has_tables = true;
		}

		struct vertex *vertex = &graph->vertices.items[i];

		if (kind == STEP_INDIRECT_JUMP)
			vertex->target = cases_of(graph, i, &tables, any_table);
		else if (kind == STEP_JUMP || kind == STEP_BRANCH)
			vertex->target = vertex_at(graph, vertex->step.constant);
	}
	free(tables.all.items);
}

bool graph_build(struct graph *graph, const struct die *function, const struct binary *binary)
{
	if (!decode_function(graph, function, binary))
		return false;
	link_jumps(graph, binary);

	struct vertex *all = graph->vertices.items;

	all[graph->entry].is_target = true;
	all[graph->entry].entrances++;
	array_for_each(vertex, &graph->vertices) {
		if (vertex->target) {
			all[vertex->target - 1].is_target = true;
			all[vertex->target - 1].entrances++;
		}
	}
	array_for_each(vertex, &graph->vertices) {
		/* Alignment after a jump is never run. */
		if (vertex->step.kind == STEP_PADDING && !vertex->entrances)
			vertex->goes_on = false;
		if (vertex->goes_on)
			vertex[1].entrances++;
	}
	return true;
}
