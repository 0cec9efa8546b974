#include "probe/opcode.h"

#define NOP 0xd503201f
#define PAGE 4096L

/* The kernel has no uprobes for 32-bit Arm code. */
bool opcode_knows_machine(const GElf_Ehdr *file)
{
	return file->e_machine == EM_AARCH64;
}

/* Returns the distance in bytes that a signed count of words gives. */
static s64 distance(u32 word, u32 lowest_bit, u32 bits)
{
	return (s64)((s32)(word << (32 - lowest_bit - bits)) >> (32 - bits)) * (s64)sizeof(word);
}

static void decode_branch(u32 word, u64 address, struct opcode *opcode)
{
	if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
		opcode->target = address + distance(word, 0, 26);
		opcode->is_call = opcode->falls_through = word >> 31;
	} else if ((word & 0xff000000) == 0x54000000 ||
		   (word & 0x7e000000) == 0x34000000) { /* b.cond, cbz, cbnz */
		opcode->target = address + distance(word, 5, 19);
	} else if ((word & 0x7e000000) == 0x36000000) { /* tbz, tbnz */
		opcode->target = address + distance(word, 5, 14);
	} else if ((word & 0xfe000000) == 0xd6000000) { /* br, blr, ret */
		u32 kind = word >> 21 & 3;

		opcode->is_indirect_jump = kind == 0;
		opcode->is_return = kind == 2;
		opcode->is_call = opcode->falls_through = kind == 1;
	}
}

bool opcode_decode(const GElf_Ehdr *file UNUSED, const u8 *bytes, size_t size, u64 address,
		   struct opcode *opcode)
{
	u32 word;

	if (address % sizeof(word) || size < sizeof(word))
		return false;
	memcpy(&word, bytes, sizeof(word));
	/* These groups are reserved, and hold udf and most small constants. */
	if ((word & 0x9e000000) == 0 || (word & 0x1a000000) == 0x02000000)
		return false;
	*opcode = (struct opcode){ .length = sizeof(word),
				   .falls_through = true,
				   .is_padding = word == NOP };
	decode_branch(word, address, opcode);
	if ((word & 0x3b000000) == 0x18000000) { /* ldr of a literal */
		opcode->data = address + distance(word, 5, 19);
		opcode->data_size = sizeof(word);
	} else if ((word & 0x9f000000) == 0x10000000) { /* adr */
		opcode->data = address + distance(word, 5, 19);
	} else if ((word & 0x9f000000) == 0x90000000) { /* adrp */
		opcode->destination = word & 31;
		opcode->page =
			(address & -PAGE) + (distance(word, 5, 19) + (word >> 29 & 3)) * PAGE;
	} else if ((word & 0xffc00000) == 0x91000000) { /* add of an immediate */
		opcode->adds_offset = true;
		opcode->source = word >> 5 & 31;
		opcode->offset = word >> 10 & 0xfff;
	} else if ((word & 0xff000000) == 0xd4000000) { /* svc, brk */
		opcode->enters_kernel = true;
		opcode->harm = "the kernel cannot probe a system call or a trap";
		opcode->falls_through = (word & 0x00e00000) == 0;
	} else if ((word & 0x3f800000) == 0x08000000 &&
		   (word >> 31 || !(word & 1 << 21))) { /* ldxr, stxr and their kin, but not casp */
		opcode->harm = "the kernel cannot probe an exclusive load or store";
		opcode->begins_exclusive = word & 1 << 22;
		opcode->ends_exclusive = !opcode->begins_exclusive;
	}
	return true;
}

u32 opcode_calls(const u8 *bytes, size_t size, u64 address, u64 function)
{
	struct opcode opcode;

	if (!opcode_decode(NULL, bytes, size, address, &opcode) || !opcode.is_call)
		return 0;
	return opcode.target == function ? opcode.length : 0;
}
