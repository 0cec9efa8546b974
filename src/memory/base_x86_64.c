#include "memory/base.h"

#include "memory/lift_x86_64.h"

#define PAGE_BYTES 4096

static const u8 word_of[] = ENCODED_REGISTER_WORDS;

static bool is_general(ZydisRegister name)
{
	return ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_GPR64;
}

/* What lies at the stack pointer may be left over from an earlier call. */
static bool may_point_at_object(const ZydisDecodedOperandMem *memory)
{
	return is_general(memory->base) && memory->base != ZYDIS_REGISTER_RSP &&
	       (!memory->index || is_general(memory->index)) &&
	       memory->segment != ZYDIS_REGISTER_FS && memory->segment != ZYDIS_REGISTER_GS;
}

/* The result has no base unless the instruction spells out an operand that is of use. */
static ZydisDecodedOperandMem decode_operand(struct code_reader *reader, u64 ip)
{
	u8 bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	size_t size = sizeof(bytes);
	struct instruction instruction;
	ZydisDecoder decoder;

	if (!code_read(reader, ip, bytes, size)) {
		size = MIN(size, PAGE_BYTES - ip % PAGE_BYTES);
		if (!code_read(reader, ip, bytes, size))
			return (ZydisDecodedOperandMem){};
	}
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction.decoded,
						 instruction.operands)))
		return (ZydisDecodedOperandMem){};
	for (u32 i = 0; i < instruction.decoded.operand_count_visible; i++) {
		const ZydisDecodedOperand *operand = &instruction.operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    may_point_at_object(&operand->mem))
			return operand->mem;
	}
	return (ZydisDecodedOperandMem){};
}

static const ZydisDecodedOperandMem *operand_at(struct code_reader *reader, u64 ip)
{
	struct site *site = code_site(reader, ip, false);

	if (!site || !site->image || gelf_getclass(site->image->elf) != ELFCLASS64)
		return NULL;
	if (!site->operand) {
		const ZydisDecodedOperandMem operand = decode_operand(reader, ip);

		site->operand = xclone(&operand, sizeof(operand));
	}
	return site->operand;
}

static u64 value_of(const struct sample_payload *payload, ZydisRegister name)
{
	return name ? payload->registers[word_of[name - ZYDIS_REGISTER_RAX]] : 0;
}

static u64 pointer_number(const struct sample_payload *payload, size_t i)
{
	if (i < GENERAL_REGISTERS)
		return payload->registers[word_of[i]];
	return payload->peeks[i - GENERAL_REGISTERS].value;
}

static u64 first_word_at(const struct sample_payload *payload, u64 address)
{
	for (size_t i = 0; i < FIRST_WORDS; i++) {
		if (pointer_number(payload, i) == address)
			return payload->first_words[i];
	}
	return 0;
}

size_t base_list_all(const struct type_question *question, struct peek all[FIRST_WORDS])
{
	for (size_t i = 0; i < FIRST_WORDS; i++)
		all[i] = (struct peek){ pointer_number(question->payload, i),
					question->payload->first_words[i] };
	return FIRST_WORDS;
}

bool base_of_access(const struct type_question *question, struct peek *base, bool *is_indexed)
{
	const struct sample_payload *payload = question->payload;
	u64 address = question->datum->address;
	const ZydisDecodedOperandMem *operand =
		address ? operand_at(question->reader, question->ip) : NULL;

	if (!operand || !operand->base)
		return false;
	base->address =
		address - operand->disp.value - value_of(payload, operand->index) * operand->scale;
	/*
	 * The registers are trusted if they still give the address. The timer has also proved which
	 * instruction made the access, so there the base may have been overwritten.
	 */
	if (base->address != value_of(payload, operand->base) &&
	    (!question->timer || operand->index))
		return false;
	*is_indexed = operand->index;
	base->value = first_word_at(payload, base->address);
	return base->value;
}
