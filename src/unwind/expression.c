#include "unwind/expression.h"

#include <dwarf.h>

#define MAX_DEPTH 16

struct machine {
	u64 stack[MAX_DEPTH];
	size_t depth;
	struct cursor *cursor;
	u64 frame;
};

static bool push(struct machine *machine, u64 value)
{
	if (machine->depth == MAX_DEPTH)
		return false;
	machine->stack[machine->depth++] = value;
	return true;
}

static bool push_register(struct machine *machine, u64 number, u64 offset)
{
	return number < REGISTER_COUNT &&
	       push(machine, machine->cursor->registers[number] + offset);
}

static bool combine(u8 atom, u64 *left, u64 right)
{
	switch (atom) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_or:
		*left |= right;
		return true;
	case DW_OP_shl:
		*left <<= right & 63;
		return true;
	case DW_OP_shr:
		*left >>= right & 63;
		return true;
	case DW_OP_ge:
		*left = (s64)*left >= (s64)right;
		return true;
	default:
		return false;
	}
}

static bool execute(struct machine *machine, const Dwarf_Op *operation)
{
	u8 atom = operation->atom;

	if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
		return push(machine, atom - DW_OP_lit0);
	if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
		return push(machine, operation->number);
	if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
		return push_register(machine, atom - DW_OP_breg0, operation->number);
	if (atom == DW_OP_bregx || atom == DW_OP_regx)
		return push_register(machine, operation->number,
				     atom == DW_OP_bregx ? operation->number2 : 0);
	if (atom == DW_OP_call_frame_cfa)
		return push(machine, machine->frame);
	if (!machine->depth)
		return false;

	u64 *top = &machine->stack[machine->depth - 1];

	if (atom == DW_OP_deref)
		return cursor_read(machine->cursor, *top, top);
	if (atom == DW_OP_plus_uconst)
		return combine(DW_OP_plus, top, operation->number);
	if (atom == DW_OP_stack_value)
		return true;
	machine->depth--;
	return atom == DW_OP_drop || (machine->depth && combine(atom, top - 1, *top));
}

static bool run(struct machine *machine, const Dwarf_Op *operations, size_t count, u64 *value)
{
	for (size_t i = 0; i < count; i++) {
		if (!execute(machine, &operations[i]))
			return false;
	}
	if (machine->depth)
		*value = machine->stack[machine->depth - 1];
	return machine->depth;
}

bool expression_value(const Dwarf_Op *operations, size_t count, struct cursor *cursor, u64 *value)
{
	return run(&(struct machine){ .cursor = cursor }, operations, count, value);
}

bool expression_register(const Dwarf_Op *operations, size_t count, struct cursor *cursor, u64 frame,
			 u64 *value)
{
	u8 last = operations[count - 1].atom;

	if (!run(&(struct machine){ .cursor = cursor, .frame = frame }, operations, count, value))
		return false;
	return last == DW_OP_stack_value || last == DW_OP_regx ||
	       cursor_read(cursor, *value, value);
}
