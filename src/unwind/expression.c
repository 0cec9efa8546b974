#include "unwind/expression.h"

#include <dwarf.h>

#define MAX_DEPTH 16

struct machine {
	u64 stack[MAX_DEPTH];
	size_t depth;
	struct cursor *cursor;
	struct bytes code;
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

/* They come in pairs, unsigned and then signed, of 1, 2, 4 and 8 bytes and of LEB128. */
static u64 read_constant(struct bytes *code, u8 atom)
{
	u32 kind = atom - DW_OP_const1u, size = 1 << kind / 2;

	if (atom >= DW_OP_constu)
		return bytes_leb128(code, atom == DW_OP_consts);
	return kind % 2 ? bytes_signed(code, size) : bytes_unsigned(code, size);
}

static bool execute(struct machine *machine, u8 atom)
{
	struct bytes *code = &machine->code;

	if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
		return push(machine, atom - DW_OP_lit0);
	if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
		return push(machine, read_constant(code, atom));
	if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
		return push_register(machine, atom - DW_OP_breg0, bytes_sleb128(code));
	if (atom == DW_OP_bregx) {
		u64 number = bytes_uleb128(code);

		return push_register(machine, number, bytes_sleb128(code));
	}
	if (!machine->depth)
		return false;

	u64 *top = &machine->stack[machine->depth - 1];

	if (atom == DW_OP_deref)
		return cursor_read(machine->cursor, *top, top);
	if (atom == DW_OP_plus_uconst)
		return combine(DW_OP_plus, top, bytes_uleb128(code));
	machine->depth--;
	return atom == DW_OP_drop || (machine->depth && combine(atom, top - 1, *top));
}

bool expression_evaluate(struct bytes code, struct cursor *cursor, u64 frame, u64 *value)
{
	struct machine machine = { .stack = { frame }, .depth = 1, .cursor = cursor, .code = code };

	while (bytes_remain(&machine.code)) {
		if (!execute(&machine, bytes_unsigned(&machine.code, 1)))
			return false;
	}
	if (machine.code.failed || !machine.depth)
		return false;
	*value = machine.stack[machine.depth - 1];
	return true;
}
