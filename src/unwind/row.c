#include "unwind/row.h"

#include <dwarf.h>

#define MAX_REMEMBERED_ROWS 8
/* No architecture of ours numbers a register this high. */
#define REGISTER_LIMIT 256
/* The three commonest instructions have their operand in the low bits. */
#define OPERAND_BITS 0x3f

struct machine {
	const struct cfi_program *program;
	struct bytes code;
	u64 location;
	struct row *row;
	struct row initial, remembered[MAX_REMEMBERED_ROWS];
	size_t depth;
};

static u64 read_register(struct machine *machine)
{
	u64 number = bytes_uleb128(&machine->code);

	machine->code.failed |= number >= REGISTER_LIMIT;
	return number;
}

static u64 read_offset(struct machine *machine, bool is_signed)
{
	return bytes_leb128(&machine->code, is_signed) * machine->program->data_factor;
}

static struct column read_expression(struct machine *machine, enum recovery how)
{
	u64 length = bytes_uleb128(&machine->code);

	return (struct column){ .how = how,
				.length = length,
				.expression = bytes_skip(&machine->code, length) };
}

/* Vector registers and the like have no bearing on the callers. */
static void set_column(struct machine *machine, u64 number, struct column column)
{
	if (number < REGISTER_COUNT)
		machine->row->columns[number] = column;
}

static void restore_column(struct machine *machine, u64 number)
{
	if (number < REGISTER_COUNT)
		machine->row->columns[number] = machine->initial.columns[number];
}

/* For the instructions whose first operand is the register that they describe. */
static bool execute_on_column(struct machine *machine, u8 opcode)
{
	u64 number = read_register(machine);
	struct column column = { .how = RECOVER_UNCHANGED };

	switch (opcode) {
	case DW_CFA_same_value:
		break;
	case DW_CFA_undefined:
		column.how = RECOVER_NOTHING;
		break;
	case DW_CFA_restore_extended:
		restore_column(machine, number);
		return true;
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		column.how = RECOVER_AT_OFFSET;
		column.number = read_offset(machine, opcode == DW_CFA_offset_extended_sf);
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		column.how = RECOVER_AS_OFFSET;
		column.number = read_offset(machine, opcode == DW_CFA_val_offset_sf);
		break;
	case DW_CFA_register:
		column.how = RECOVER_FROM_REGISTER;
		column.number = read_register(machine);
		break;
	case DW_CFA_expression:
		column = read_expression(machine, RECOVER_AT_EXPRESSION);
		break;
	case DW_CFA_val_expression:
		column = read_expression(machine, RECOVER_AS_EXPRESSION);
		break;
	default:
		return false;
	}
	set_column(machine, number, column);
	return true;
}

static void define_frame(struct machine *machine, u8 opcode)
{
	struct row *row = machine->row;

	if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf ||
	    opcode == DW_CFA_def_cfa_register) {
		row->frame_register = read_register(machine);
		row->frame_expression = (struct column){};
	}
	if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
		row->frame_offset = bytes_uleb128(&machine->code);
	else if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf)
		row->frame_offset = read_offset(machine, true);
}

static void advance(struct machine *machine, u64 steps)
{
	machine->location += steps * machine->program->code_factor;
}

static bool execute(struct machine *machine, u8 opcode)
{
	u8 operand = opcode & OPERAND_BITS;

	switch (opcode > OPERAND_BITS ? opcode - operand : opcode) {
	case DW_CFA_advance_loc:
		advance(machine, operand);
		return true;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		advance(machine,
			bytes_unsigned(&machine->code, 1 << (opcode - DW_CFA_advance_loc1)));
		return true;
	case DW_CFA_offset:
		set_column(machine, operand,
			   (struct column){ .how = RECOVER_AT_OFFSET,
					    .number = read_offset(machine, false) });
		return true;
	case DW_CFA_restore:
		restore_column(machine, operand);
		return true;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
		define_frame(machine, opcode);
		return true;
	case DW_CFA_def_cfa_expression:
		machine->row->frame_expression = read_expression(machine, RECOVER_AS_EXPRESSION);
		return true;
	case DW_CFA_remember_state:
		if (machine->depth == MAX_REMEMBERED_ROWS)
			return false;
		machine->remembered[machine->depth++] = *machine->row;
		return true;
	case DW_CFA_restore_state:
		if (!machine->depth)
			return false;
		*machine->row = machine->remembered[--machine->depth];
		return true;
	case DW_CFA_GNU_args_size:
		bytes_uleb128(&machine->code);
		return true;
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* signatures are always masked off */
		return true;
	default:
		return execute_on_column(machine, opcode);
	}
}

static bool run(struct machine *machine, struct bytes code, u64 address)
{
	machine->code = code;
	while (machine->location <= address && bytes_remain(&machine->code)) {
		if (!execute(machine, bytes_unsigned(&machine->code, 1)))
			return false;
	}
	return !machine->code.failed;
}

bool row_at(const struct cfi_program *program, u64 address, struct row *row)
{
	struct machine machine = { .program = program, .location = program->start, .row = row };

	*row = (struct row){ .frame_register = REGISTER_LIMIT };
	if (!run(&machine, program->initial, address))
		return false;
	machine.initial = *row;
	return run(&machine, program->own, address);
}
