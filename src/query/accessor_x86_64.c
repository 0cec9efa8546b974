#include <Zydis/Zydis.h>

#include "query/accessor.h"

#define REGISTER_COUNT 16

const GElf_Half accessor_machine = EM_X86_64;

struct machine {
	struct term registers[REGISTER_COUNT];
};

/* Returns the general register that `name` is a part of, or NULL. */
static struct term *whole_register(struct machine *machine, ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	if (ZydisRegisterGetClass(whole) != ZYDIS_REGCLASS_GPR64)
		return NULL;
	return &machine->registers[whole - ZYDIS_REGISTER_RAX];
}

static struct term read_register(struct machine *machine, ZydisRegister name)
{
	if (name == ZYDIS_REGISTER_NONE)
		return term_constant(0);
	if (ZydisRegisterGetClass(name) != ZYDIS_REGCLASS_GPR64)
		return (struct term){};
	return machine->registers[name - ZYDIS_REGISTER_RAX];
}

static struct term address_of(struct machine *machine, const ZydisDecodedOperand *operand)
{
	struct term address = term_sum(read_register(machine, operand->mem.base),
				       term_constant(operand->mem.disp.value));

	if (operand->mem.scale > 1 || operand->mem.segment == ZYDIS_REGISTER_GS)
		return (struct term){};
	if (operand->mem.segment == ZYDIS_REGISTER_FS)
		address = term_sum(address, (struct term){ .base = BASE_THREAD_POINTER });
	return term_sum(address, read_register(machine, operand->mem.index));
}

static struct term value_of(struct machine *machine, const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return term_constant(operand->imm.value.u);
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return read_register(machine, operand->reg.value);

	struct term address = address_of(machine, operand);

	/* The word at the thread pointer is the thread pointer. */
	if (address.base == BASE_THREAD_POINTER && !address.offset && !address.is_loaded)
		return address;
	return term_load(address);
}

/* What the instruction leaves in its first operand. */
static struct term result_of(struct machine *machine, const ZydisDecodedInstruction *instruction,
			     const ZydisDecodedOperand *operands)
{
	if (instruction->operand_width != 64)
		return (struct term){};
	switch (instruction->mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
		return value_of(machine, &operands[1]);
	case ZYDIS_MNEMONIC_LEA:
		return address_of(machine, &operands[1]);
	case ZYDIS_MNEMONIC_ADD:
		return term_sum(value_of(machine, &operands[0]), value_of(machine, &operands[1]));
	default:
		return (struct term){};
	}
}

static void execute(struct machine *machine, const ZydisDecodedInstruction *instruction,
		    const ZydisDecodedOperand *operands)
{
	struct term result = result_of(machine, instruction, operands);

	for (u8 i = 0; i < instruction->operand_count; i++) {
		if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;

		struct term *written = whole_register(machine, operands[i].reg.value);

		if (written)
			*written = i == 0 ? result : (struct term){};
	}
}

bool accessor_evaluate(const u8 *code, size_t size, struct term results[2])
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction instruction;
	struct machine machine = {};
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	machine.registers[ZYDIS_REGISTER_RDI - ZYDIS_REGISTER_RAX].base = BASE_ARGUMENT;
	for (size_t at = 0; at < size; at += instruction.length) {
		if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code + at, size - at,
							 &instruction, operands)))
			return false;
		if (instruction.mnemonic == ZYDIS_MNEMONIC_RET) {
			results[0] = read_register(&machine, ZYDIS_REGISTER_RAX);
			results[1] = read_register(&machine, ZYDIS_REGISTER_RDX);
			return true;
		}
		if (instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
			return false;
		execute(&machine, &instruction, operands);
	}
	return false;
}

/* They end at the thread pointer, and start as their address in the file is aligned. */
u64 accessor_thread_locals(const GElf_Phdr *segment)
{
	u64 padding = -(segment->p_vaddr + segment->p_memsz) & (MAX(segment->p_align, 1) - 1);

	return -(segment->p_memsz + padding);
}
