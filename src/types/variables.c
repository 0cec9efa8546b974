#include "types/variables.h"

#include "types/ranges.h"

#define MAX_NESTING 128
#define MAX_BINDINGS (2 * MIB)
#define MAX_RANGES_READ (4 * MIB)

struct binder {
	struct type_table *types;
	struct graph *graph;
	struct bindings *bindings;
	u8 frame_base;
	size_t ranges_read;
};

enum storage {
	STORED_ELSEWHERE,
	STORED_IN_MEMORY, /* at the register plus the offset */
	STORED_AS_SUM	  /* its value is the register plus the offset */
};

struct piece {
	enum storage storage;
	u8 reg;
	s64 offset;
	u64 size; /* 0 for the whole variable */
};

static bool take(struct bytes *expression, u8 operation)
{
	return bytes_remain(expression) && *expression->next == operation &&
	       bytes_skip(expression, 1);
}

/* Fails at an operation that it does not know, after which the rest cannot be read. */
static bool read_piece(const struct binder *binder, struct bytes *expression, struct piece *piece)
{
	u8 operation = *expression->next;

	*piece = (struct piece){};
	if (operation >= DW_OP_reg0 && operation <= DW_OP_reg31) {
		take(expression, operation);
		piece->reg = operation - DW_OP_reg0;
		piece->storage = piece->reg < STEP_REGISTERS ? STORED_AS_SUM : STORED_ELSEWHERE;
	} else if (operation == DW_OP_fbreg ||
		   (operation >= DW_OP_breg0 && operation < DW_OP_breg0 + STEP_REGISTERS)) {
		take(expression, operation);
		piece->reg =
			operation == DW_OP_fbreg ? binder->frame_base : operation - DW_OP_breg0;
		piece->offset = (s32)bytes_sleb128(expression);
		piece->storage =
			take(expression, DW_OP_stack_value) ? STORED_AS_SUM : STORED_IN_MEMORY;
	}
	if (take(expression, DW_OP_piece))
		piece->size = bytes_uleb128(expression);
	else if (bytes_remain(expression))
		return false;
	return !expression->failed;
}

static struct binding binding_of(struct type *type, s32 start, const struct piece *piece)
{
	struct binding binding = { .reg = piece->reg };

	if (piece->storage == STORED_IN_MEMORY && !piece->size) {
		binding.is_in_memory = true;
		binding.value = value_pointer(type, -piece->offset, true);
	} else if (piece->storage == STORED_AS_SUM && piece->reg < STEP_REGISTERS &&
		   (piece->size ?: (u64)type_size(type)) == sizeof(u64)) {
		const struct position at = { .type = type, .offset = start, .is_alone = true };

		binding.value = value_add(value_stored_at(at), value_constant(-piece->offset));
	}
	return binding;
}

static void bind_range(struct binder *binder, struct binding binding, u64 start, u64 end)
{
	struct graph *graph = binder->graph;

	for (u32 i = graph_first_from(graph, start);
	     i < graph->instructions && binder->bindings->all.count < MAX_BINDINGS; i++) {
		struct vertex *vertex = &graph->vertices.items[i];
		/* gcc's empty ranges hold between two instructions, but only on the way from above.
		 */
		bool is_instant = vertex->step.address == start && start == end &&
				  vertex->entrances == 1 &&
				  (!vertex->is_target || i == graph->entry);

		if (vertex->step.address >= end && !is_instant)
			break;
		binding.next = vertex->first_binding;
		array_push(&binder->bindings->all, binding);
		vertex->first_binding = binder->bindings->all.count;
	}
}

static void bind_location(struct binder *binder, struct type *type, struct bytes expression,
			  const struct ranges *range)
{
	struct piece piece;

	for (u16 start = 0; bytes_remain(&expression) && read_piece(binder, &expression, &piece);
	     start += piece.size) {
		struct binding binding = binding_of(type, start, &piece);

		if (binding.value.kind == VALUE_POINTER && binding.reg != NO_REGISTER)
			bind_range(binder, binding, range->start, range->end);
	}
}

static void bind_variable(struct binder *binder, const struct die *variable,
			  const struct die *scope)
{
	struct type *type =
		die_has(variable, AT_LOCATION) ? type_of(binder->types, variable) : NULL;
	struct bytes everywhere = die_block(variable, AT_LOCATION);

	if (!type)
		return;
	for (struct ranges range = everywhere.failed ? ranges_of_location(variable) :
						       ranges_of_code(scope);
	     binder->ranges_read++ < MAX_RANGES_READ && ranges_next(&range);)
		bind_location(binder, type, everywhere.failed ? range.expression : everywhere,
			      &range);
}

static void bind_call(struct binder *binder, const struct die *site)
{
	u64 after = die_address(site, AT_RETURN_PC) ?: die_address(site, AT_LOW_PC);
	u32 next = graph_first_from(binder->graph, after);
	struct vertex *call = next ? &binder->graph->vertices.items[next - 1] : NULL;
	struct die callee = *site;

	if (!call || call->step.kind != STEP_CALL ||
	    call->step.address + call->step.length != after)
		return;

	struct type *result = type_of(binder->types, site);

	if (result && result->kind == TYPE_POINTER)
		call->result = type_pointee(result);
	if (call->goes_on && die_inherit(&callee, AT_NORETURN)) {
		call->goes_on = false;
		call[1].entrances--;
	}
}

static void bind_scope(struct binder *binder, const struct die *scope, int depth)
{
	struct die child;

	die_for_each_child(&child, scope)
	{
		if (child.tag == DW_TAG_variable || child.tag == DW_TAG_formal_parameter)
			bind_variable(binder, &child, scope);
		else if (child.tag == DW_TAG_call_site || child.tag == DW_TAG_GNU_call_site)
			bind_call(binder, &child);
		else if ((child.tag == DW_TAG_lexical_block ||
			  child.tag == DW_TAG_inlined_subroutine) &&
			 depth < MAX_NESTING)
			bind_scope(binder, &child, depth + 1);
	}
}

void variables_bind(struct type_table *types, const struct die *function, struct graph *graph,
		    struct bindings *bindings)
{
	struct binder binder = {
		.types = types, .graph = graph, .bindings = bindings, .frame_base = NO_REGISTER
	};
	struct bytes frame_base = die_block(function, AT_FRAME_BASE);
	u64 operation = bytes_unsigned(&frame_base, 1);

	if (operation == DW_OP_call_frame_cfa)
		binder.frame_base = FRAME_ADDRESS;
	else if (operation - DW_OP_reg0 < STEP_REGISTERS)
		binder.frame_base = operation - DW_OP_reg0;
	bind_scope(&binder, function, 0);
}
