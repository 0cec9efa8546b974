/*
 * Recognises the x86 instructions that load from an address and store to it, such as `add
 * $1,(%rdi)`. IBS's driver reports those as loads alone. This is plain C, so that a test can hold
 * it against a real decoder.
 */
#pragma once

/* Leaves room in eight bytes for an opcode of two, and its ModRM byte. */
#define MOST_PREFIXES 5
#define TWO_BYTE_ESCAPE 0x0f
#define FIRST_REGISTER_MODRM 0xc0

static inline int is_instruction_prefix(unsigned char byte)
{
	int is_rex = (byte & 0xf0) == 0x40, is_old_segment = (byte & 0xe7) == 0x26;
	int is_fs_gs_or_size = (byte & 0xfc) == 0x64;

	return is_rex || is_old_segment || is_fs_gs_or_size || byte == 0xf0 || byte == 0xf2 ||
	       byte == 0xf3;
}

/* Where several instructions share an opcode, `variant` from the ModRM byte tells them apart. */
static inline int one_byte_opcode_updates(unsigned char opcode, int variant)
{
	switch (opcode & ~1) {
	case 0x00: /* add */
	case 0x08: /* or */
	case 0x10: /* adc */
	case 0x18: /* sbb */
	case 0x20: /* and */
	case 0x28: /* sub */
	case 0x30: /* xor */
	case 0x86: /* xchg */
	case 0xc0: /* shifts and rotations */
	case 0xd0:
	case 0xd2:
		return 1;
	case 0x80: /* arithmetic with a constant, but for cmp */
	case 0x82:
		return variant != 7;
	case 0xf6: /* not, neg */
		return variant == 2 || variant == 3;
	case 0xfe: /* inc, dec */
		return variant <= 1;
	default:
		return 0;
	}
}

static inline int two_byte_opcode_updates(unsigned char opcode, int variant)
{
	switch (opcode) {
	case 0xa4: /* shld, shrd */
	case 0xa5:
	case 0xac:
	case 0xad:
	case 0xab: /* bts, btr, btc */
	case 0xb3:
	case 0xbb:
	case 0xb0: /* cmpxchg */
	case 0xb1:
	case 0xc0: /* xadd */
	case 0xc1:
		return 1;
	case 0xba: /* bts, btr and btc with a constant */
		return variant >= 5;
	case 0xc7: /* cmpxchg8b, cmpxchg16b */
		return variant == 1;
	default:
		return 0;
	}
}

/* `code` is the instruction's first eight bytes, the first of them lowest. */
static inline int instruction_updates_memory(unsigned long long code)
{
	for (int i = 0; i < MOST_PREFIXES && is_instruction_prefix(code); i++)
		code >>= 8;

	int is_escaped = (code & 0xff) == TWO_BYTE_ESCAPE;

	if (is_escaped)
		code >>= 8;

	unsigned char opcode = code, modrm = code >> 8;

	if (modrm >= FIRST_REGISTER_MODRM)
		return 0;
	if (is_escaped)
		return two_byte_opcode_updates(opcode, modrm >> 3 & 7);
	return one_byte_opcode_updates(opcode, modrm >> 3 & 7);
}
