#include "types/flow.h"

/* Real functions settle in a dozen. One that does not has no types. */
#define MAX_PASSES 64
#define MAX_MISFITS 16

/* A run of instructions that is entered only at its first. */
struct block {
	struct state state;
	bool is_pending;
};

struct flow {
	struct machine machine;
	struct graph graph;
	struct block **blocks; /* by vertex; NULL where none starts, or none has been reached */
	bool has_pending;

	struct typed_accesses *accesses; /* NULL until the states have settled */
	struct type *misfits[MAX_MISFITS];
	size_t misfit_count;
};

static void enter(struct flow *flow, u32 index, const struct state *state)
{
	struct block *block = flow->blocks[index];

	if (flow->accesses)
		return;
	if (!block) {
		block = flow->blocks[index] = xrealloc(NULL, sizeof(*block));
		block->state = *state;
	} else if (flow->graph.vertices.items[index].entrances == 1) {
		/* Its one way in was followed before with less known, and nothing of that must
		 * stay. */
		if (!state_merge(&block->state, state))
			return;
		block->state = *state;
	} else if (!state_merge(&block->state, state)) {
		return;
	}
	block->is_pending = flow->has_pending = true;
}

static void note_access(struct flow *flow, const struct step *step, struct position at)
{
	struct touched touched;
	enum fit fit = layout_find(at, step->memory.size, step->memory.usage, &touched, NULL);

	if (fit == FITS)
		array_push(&flow->accesses->all,
			   (struct typed_access){
				   .address = step->address, .at = at, .size = step->memory.size });
	else if (fit == MISFIT && flow->misfit_count < MAX_MISFITS)
		flow->misfits[flow->misfit_count++] = at.type;
}

static void run_block(struct flow *flow, u32 index)
{
	struct state state = flow->blocks[index]->state;

	flow->blocks[index]->is_pending = false;
	for (const struct vertex *vertex = &flow->graph.vertices.items[index];; vertex++, index++) {
		struct value address = state_run(&state, &flow->machine, vertex);

		if (flow->accesses && address.kind == VALUE_POINTER &&
		    vertex->step.kind != STEP_ADDRESS)
			note_access(flow, &vertex->step, address.at);
		if (vertex->target)
			enter(flow, vertex->target - 1, &state);
		if (!vertex->goes_on)
			return;
		if (vertex[1].is_target) {
			enter(flow, index + 1, &state);
			return;
		}
	}
}

static bool settle(struct flow *flow)
{
	for (int pass = 0; flow->has_pending && pass < MAX_PASSES; pass++) {
		flow->has_pending = false;
		for (u32 i = 0; i < flow->graph.vertices.count; i++) {
			if (flow->blocks[i] && flow->blocks[i]->is_pending)
				run_block(flow, i);
		}
	}
	return !flow->has_pending;
}

/* Exception handlers, and the cases of a table that could not be read, have no visible way in. */
static void enter_orphans(struct flow *flow)
{
	struct state unknown;

	state_init(&unknown, false);
	for (u32 i = 0; i < flow->graph.instructions; i++) {
		struct vertex *vertex = &flow->graph.vertices.items[i];
		bool follows_another = i && vertex[-1].goes_on;

		if (flow->blocks[i] || follows_another || vertex->step.kind == STEP_PADDING)
			continue;
		vertex->entrances++;
		enter(flow, i, &unknown);
	}
}

/* One access that does not fit shows a cast that DWARF does not, which others may have gone
 * through. */
static void drop_misfits(struct flow *flow)
{
	size_t kept = 0;

	array_for_each(access, &flow->accesses->all) {
		bool is_trusted = true;

		for (size_t i = 0; i < flow->misfit_count; i++)
			is_trusted &= !type_equals(access->at.type, flow->misfits[i]);
		if (is_trusted)
			flow->accesses->all.items[kept++] = *access;
	}
	flow->accesses->all.count = kept;
}

static void solve(struct flow *flow, struct typed_accesses *accesses)
{
	struct state entry;

	state_init(&entry, true);
	enter(flow, flow->graph.entry, &entry);
	if (!settle(flow))
		return;
	enter_orphans(flow);
	if (!settle(flow))
		return;
	flow->accesses = accesses;
	for (u32 i = 0; i < flow->graph.instructions; i++) {
		if (flow->blocks[i])
			run_block(flow, i);
	}
	drop_misfits(flow);
}

void flow_analyse(struct type_table *types, const struct binary *binary, u64 function,
		  struct typed_accesses *accesses)
{
	struct bindings bindings = {};
	struct flow flow = { .machine = { .types = types,
					  .binary = binary,
					  .bindings = &bindings,
					  .function = function } };
	struct die die;

	if (die_read(types->index->dwarf, function, &die) &&
	    graph_build(&flow.graph, &die, binary)) {
		variables_bind(types, &die, &flow.graph, &bindings);
		flow.blocks = xcalloc(flow.graph.vertices.count, sizeof(struct block *));
		solve(&flow, accesses);
		for (size_t i = 0; i < flow.graph.vertices.count; i++)
			free(flow.blocks[i]);
	}
	free(flow.blocks);
	free(flow.graph.vertices.items);
	free(bindings.all.items);
}
