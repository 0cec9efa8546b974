#include "probe/opcode.h"

#include <Zydis/Zydis.h>

bool opcode_knows_machine(const GElf_Ehdr *file)
{
	return file->e_machine == EM_X86_64 || file->e_machine == EM_386;
}

/*
 * Older kernels pick out the jumps, calls and returns that they must emulate by their opcode byte
 * alone, which vector instructions reuse.
 */
static bool passes_for_branch(const ZydisDecodedInstruction *decoded)
{
	static const u8 branches[] = { 0x90, 0x9a, 0x9d, 0xc2, 0xc3, 0xca,
				       0xcb, 0xe8, 0xe9, 0xea, 0xeb, 0xff };

	if (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return false;
	return decoded->opcode >> 4 == 0x7 || memchr(branches, decoded->opcode, sizeof(branches));
}

static bool has_refused_prefix(const ZydisDecodedInstruction *decoded)
{
	/* lock, es, cs, ss and ds */
	static const u8 refused[] = { 0xf0, 0x26, 0x2e, 0x36, 0x3e };

	for (u8 i = 0; i < decoded->raw.prefix_count; i++) {
		if (memchr(refused, decoded->raw.prefixes[i].value, sizeof(refused)))
			return true;
	}
	return false;
}

static bool enters_kernel(const ZydisDecodedInstruction *decoded)
{
	return decoded->meta.category == ZYDIS_CATEGORY_SYSCALL ||
	       decoded->meta.category == ZYDIS_CATEGORY_INTERRUPT;
}

/* The kernel single-steps a copy of the instruction, at another address. */
static const char *harm_of(const ZydisDecodedInstruction *decoded)
{
	if (passes_for_branch(decoded))
		return "older kernels take this vector instruction for a branch";
	if (has_refused_prefix(decoded))
		return "the kernel cannot probe an instruction with a lock or segment prefix";
	if (enters_kernel(decoded))
		return "a system call or a trap would run at the wrong address";
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_PUSHF:
	case ZYDIS_MNEMONIC_PUSHFD:
	case ZYDIS_MNEMONIC_PUSHFQ:
		return "it would save the kernel's single-step flag";
	case ZYDIS_MNEMONIC_XBEGIN:
		return "a transaction cannot be single-stepped";
	default:
		return NULL;
	}
}

static void find_addresses(const ZydisDecodedInstruction *decoded,
			   const ZydisDecodedOperand *operands, u64 address, struct opcode *opcode)
{
	for (u8 i = 0; i < decoded->operand_count_visible; i++) {
		const ZydisDecodedOperand *operand = &operands[i];
		ZyanU64 absolute;

		if (ZYAN_FAILED(ZydisCalcAbsoluteAddress(decoded, operand, address, &absolute))) {
			/* A table that a register indexes. */
			if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !operand->mem.base)
				opcode->data = operand->mem.disp.value;
			if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
				opcode->constant = operand->imm.value.u;
		} else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
			opcode->target = absolute;
		} else if (operand->mem.segment != ZYDIS_REGISTER_FS &&
			   operand->mem.segment != ZYDIS_REGISTER_GS) {
			opcode->data = absolute;
			opcode->data_size = operand->actions ? operand->size / 8 : 0;
		}
	}
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister wanted)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) ==
		       wanted;
}

static void find_stack_use(const ZydisDecodedInstruction *decoded,
			   const ZydisDecodedOperand *operands, struct opcode *opcode)
{
	bool is_for_frame = decoded->operand_count_visible == 2 &&
			    (decoded->mnemonic == ZYDIS_MNEMONIC_MOV ?
				     is_register(&operands[0], ZYDIS_REGISTER_RBP) :
				     operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE);

	opcode->pops = decoded->meta.category == ZYDIS_CATEGORY_POP;
	for (const ZydisDecodedOperand *operand = operands;
	     operand < operands + decoded->operand_count_visible; operand++) {
		opcode->exposes_stack |= is_register(operand, ZYDIS_REGISTER_RSP) && !is_for_frame;
		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
			continue;
		opcode->stack_offset = operand->mem.disp.value;
		if (operand->mem.base == ZYDIS_REGISTER_RSP)
			opcode->stack_base = FROM_STACK_POINTER;
		else if (operand->mem.base == ZYDIS_REGISTER_RBP)
			opcode->stack_base = FROM_FRAME_POINTER;
	}
}

bool opcode_decode(const GElf_Ehdr *file, const u8 *bytes, size_t size, u64 address,
		   struct opcode *opcode)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	if (file->e_machine == EM_386)
		ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
	else
		ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
		return false;

	bool is_jump = decoded.mnemonic == ZYDIS_MNEMONIC_JMP;
	bool is_trap = decoded.mnemonic == ZYDIS_MNEMONIC_UD2 ||
		       decoded.mnemonic == ZYDIS_MNEMONIC_HLT ||
		       decoded.mnemonic == ZYDIS_MNEMONIC_INT3;

	*opcode = (struct opcode){
		.length = decoded.length,
		.falls_through =
			!is_jump && !is_trap && decoded.meta.category != ZYDIS_CATEGORY_RET,
		.is_call = decoded.meta.category == ZYDIS_CATEGORY_CALL,
		.is_return = decoded.mnemonic == ZYDIS_MNEMONIC_RET,
		.enters_kernel = enters_kernel(&decoded),
		.is_padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP,
		.harm = harm_of(&decoded),
	};
	if (!opcode->is_padding) {
		find_addresses(&decoded, operands, address, opcode);
		find_stack_use(&decoded, operands, opcode);
	}
	opcode->only_sets_flags = decoded.mnemonic == ZYDIS_MNEMONIC_TEST ||
				  decoded.mnemonic == ZYDIS_MNEMONIC_CMP ||
				  decoded.mnemonic == ZYDIS_MNEMONIC_ENDBR64;
	opcode->is_emulated = opcode->target || (decoded.mnemonic == ZYDIS_MNEMONIC_PUSH &&
						 operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER);
	opcode->is_indirect_jump = is_jump && !opcode->target;
	return true;
}

u32 opcode_calls(const u8 *bytes, size_t size, u64 address, u64 function)
{
	s32 distance;
	const u32 length = 1 + sizeof(distance);

	if (size < length || bytes[0] != 0xe8)
		return 0;
	memcpy(&distance, bytes + 1, sizeof(distance));
	return address + length + distance == function ? length : 0;
}
