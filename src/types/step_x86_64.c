#include <Zydis/Zydis.h>

#include "types/step.h"

/* rax, rdx, rcx, rsi, rdi and r8 to r11 */
#define CLOBBERED_BY_CALLS 0x0f37

static u8 number_of(ZydisRegister reg)
{
	static const u8 in_dwarf[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return NO_REGISTER;
	return in_dwarf[whole - ZYDIS_REGISTER_RAX];
}

static enum usage usage_of(ZydisMnemonic mnemonic)
{
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_IMUL:
	case ZYDIS_MNEMONIC_MOVSXD:
		return USED_AS_INTEGER;
	case ZYDIS_MNEMONIC_ADDSD:
	case ZYDIS_MNEMONIC_ADDSS:
	case ZYDIS_MNEMONIC_SUBSD:
	case ZYDIS_MNEMONIC_SUBSS:
	case ZYDIS_MNEMONIC_MULSD:
	case ZYDIS_MNEMONIC_MULSS:
	case ZYDIS_MNEMONIC_DIVSD:
	case ZYDIS_MNEMONIC_DIVSS:
	case ZYDIS_MNEMONIC_COMISD:
	case ZYDIS_MNEMONIC_UCOMISD:
		return USED_AS_FLOAT;
	default:
		return USED_AS_ANYTHING;
	}
}

static void set_memory(struct step *step, const ZydisDecodedInstruction *decoded,
		       const ZydisDecodedOperand *operand)
{
	const ZydisDecodedOperandMem *memory = &operand->mem;

	step->memory = (struct memory_operand){
		.displacement = memory->disp.value,
		.base = number_of(memory->base),
		.index = number_of(memory->index),
		.scale = memory->scale,
		.is_absolute = memory->base == ZYDIS_REGISTER_RIP,
		.is_opaque = memory->segment == ZYDIS_REGISTER_FS ||
			     memory->segment == ZYDIS_REGISTER_GS ||
			     memory->type == ZYDIS_MEMOP_TYPE_VSIB,
		.is_read = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ,
		.is_written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
		.size = operand->size / 8,
		.usage = usage_of(decoded->mnemonic),
	};
	if (step->memory.is_absolute)
		step->memory.displacement += (s64)(step->address + step->length);
}

static u8 read_operand(struct step *step, const ZydisDecodedInstruction *decoded,
		       const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		set_memory(step, decoded, operand);
		return OPERAND_MEMORY;
	}
	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		step->constant = operand->imm.value.s;
		if (operand->imm.is_relative)
			step->constant += (s64)(step->address + step->length);
		return OPERAND_CONSTANT;
	}
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER || operand->size < 32 ||
	    number_of(operand->reg.value) == NO_REGISTER)
		return OPERAND_OTHER;
	return number_of(operand->reg.value);
}

static enum step_kind with_constant(struct step *step, enum step_kind kind, u8 source, s64 constant)
{
	step->source = source;
	step->constant = constant;
	return kind;
}

static enum step_kind kind_by_category(const struct step *step,
				       const ZydisDecodedInstruction *decoded)
{
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_CMOV:
		return STEP_SELECT;
	case ZYDIS_CATEGORY_CALL:
		return STEP_CALL;
	case ZYDIS_CATEGORY_COND_BR:
		return step->destination == OPERAND_CONSTANT ? STEP_BRANCH : STEP_OTHER;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return step->destination == OPERAND_CONSTANT ? STEP_JUMP : STEP_INDIRECT_JUMP;
	case ZYDIS_CATEGORY_RET:
		return STEP_STOP;
	default:
		return STEP_OTHER;
	}
}

/* It may rewrite the source, as a shift is a multiplication and `inc` an addition. */
static enum step_kind kind_of(struct step *step, const ZydisDecodedInstruction *decoded)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVSXD:
		return STEP_MOVE;
	case ZYDIS_MNEMONIC_CDQE:
		step->destination = step->source = RESULT_REGISTER;
		step->is_narrow = true;
		return STEP_MOVE;
	case ZYDIS_MNEMONIC_XOR:
		if (step->destination != step->source)
			return STEP_OTHER;
		return with_constant(step, STEP_MOVE, OPERAND_CONSTANT, 0);
	case ZYDIS_MNEMONIC_LEA:
		return STEP_ADDRESS;
	case ZYDIS_MNEMONIC_ADD:
		return STEP_ADD;
	case ZYDIS_MNEMONIC_SUB:
		return STEP_SUBTRACT;
	case ZYDIS_MNEMONIC_INC:
		return with_constant(step, STEP_ADD, OPERAND_CONSTANT, 1);
	case ZYDIS_MNEMONIC_DEC:
		return with_constant(step, STEP_ADD, OPERAND_CONSTANT, -1);
	case ZYDIS_MNEMONIC_NEG:
		return with_constant(step, STEP_MULTIPLY, step->destination, -1);
	case ZYDIS_MNEMONIC_SHL:
		if (step->source != OPERAND_CONSTANT || (u64)step->constant > 30)
			return STEP_OTHER;
		return with_constant(step, STEP_MULTIPLY, step->destination, 1L << step->constant);
	case ZYDIS_MNEMONIC_IMUL:
		return decoded->operand_count_visible == 3 ? STEP_MULTIPLY : STEP_OTHER;
	case ZYDIS_MNEMONIC_AND:
		return step->source == OPERAND_CONSTANT ? STEP_MASK : STEP_OTHER;
	case ZYDIS_MNEMONIC_XCHG:
		return STEP_EXCHANGE;
	case ZYDIS_MNEMONIC_PUSH:
		return STEP_PUSH;
	case ZYDIS_MNEMONIC_POP:
		return STEP_POP;
	case ZYDIS_MNEMONIC_LEAVE:
		return STEP_LEAVE;
	case ZYDIS_MNEMONIC_NOP:
		return STEP_PADDING;
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		return STEP_STOP;
	default:
		return kind_by_category(step, decoded);
	}
}

/* As a bit, or 0. */
static u16 written_register(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
	    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		return 0;

	u8 number = number_of(operand->reg.value);

	return number < STEP_REGISTERS ? 1 << number : 0;
}

bool step_decode(const u8 *code, size_t size, u64 address, struct step *step)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, &decoded, operands)))
		return false;
	*step = (struct step){ .address = address,
			       .length = decoded.length,
			       .destination = OPERAND_OTHER,
			       .source = OPERAND_OTHER,
			       .is_narrow = decoded.operand_width < 64 ||
					    decoded.mnemonic == ZYDIS_MNEMONIC_MOVSXD };
	for (size_t i = 0; i < decoded.operand_count; i++) {
		const ZydisDecodedOperand *operand = &operands[i];
		u8 read = i < decoded.operand_count_visible ?
				  read_operand(step, &decoded, operand) :
				  OPERAND_OTHER;

		if (i == 0)
			step->destination = read;
		else if (i == 1)
			step->source = read;
		step->clobbered |= written_register(operand);
	}
	step->kind = kind_of(step, &decoded);
	if (step->kind == STEP_CALL)
		step->clobbered = CLOBBERED_BY_CALLS;
	if (decoded.mnemonic == ZYDIS_MNEMONIC_SYSCALL)
		step->clobbered |= 1 << RESULT_REGISTER;
	if (step->kind == STEP_PADDING || step->kind == STEP_ADDRESS)
		step->memory.is_read = step->memory.is_written = false;
	return true;
}
