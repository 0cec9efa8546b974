#include "query/accessor.h"
#include "symbol/bytes.h"

/* The stack pointer or zero, depending on the instruction. It is always unknown here. */
#define LAST_REGISTER 31
#define THREAD_CONTROL_BLOCK_BYTES 16
#define RET 0xd65f03c0

const GElf_Half accessor_machine = EM_AARCH64;

static u32 bits(u32 word, u32 first, u32 count)
{
	return word >> first & ((1U << count) - 1);
}

static struct term plus(struct term base, u64 offset)
{
	return term_sum(base, term_constant(offset));
}

static struct term with_halfword(struct term constant, u32 word)
{
	u32 shift = 16 * bits(word, 21, 2);
	u64 kept = constant.offset & ~((u64)0xffff << shift);

	if (constant.base != BASE_ZERO || constant.is_loaded)
		return (struct term){};
	return term_constant(kept | (u64)bits(word, 5, 16) << shift);
}

/* Returns false for any instruction that accessors are not made of. */
static bool execute(struct term *registers, u32 word)
{
	struct term *target = &registers[bits(word, 0, 5)];
	struct term first = registers[bits(word, 5, 5)], second = registers[bits(word, 16, 5)];
	bool uses_stack = bits(word, 5, 5) == LAST_REGISTER;

	if ((word & 0xffffffe0) == 0xd53bd040) { /* mrs tpidr_el0 */
		*target = (struct term){ .base = BASE_THREAD_POINTER };
	} else if ((word & 0xff800000) == 0x91000000) { /* add, immediate */
		*target = plus(first, (u64)bits(word, 10, 12) << 12 * bits(word, 22, 1));
	} else if ((word & 0xffe0fc00) == 0x8b000000) { /* add, register */
		*target = term_sum(first, second);
	} else if ((word & 0xffe0ffe0) == 0xaa0003e0) { /* mov, register */
		*target = second;
	} else if ((word & 0xff800000) == 0xd2800000) { /* movz */
		*target = with_halfword(term_constant(0), word);
	} else if ((word & 0xff800000) == 0xf2800000) { /* movk */
		*target = with_halfword(*target, word);
	} else if ((word & 0xffc00000) == 0xf9400000) { /* ldr, immediate */
		*target = term_load(plus(first, (u64)bits(word, 10, 12) * 8));
	} else if ((word & 0xffe0fc00) == 0xf8606800) { /* ldr, register */
		*target = term_load(term_sum(first, second));
	} else if ((word & 0xffc00000) == 0xa9400000 ||
		   ((word & 0xffc00000) == 0xa8c00000 && uses_stack)) { /* ldp */
		u64 offset = sign_extend(bits(word, 15, 7), 7) * 8;

		*target = term_load(plus(first, offset));
		registers[bits(word, 10, 5)] = term_load(plus(first, offset + 8));
	} else if ((word & 0xffe00c00) == 0xf8400400 && uses_stack) { /* ldr, as a pop */
		*target = (struct term){};
	} else {
		bool is_hint = (word & 0xfffff01f) == 0xd503201f; /* nop, bti, paciasp */
		bool is_push = uses_stack && ((word & 0xfe400000) == 0xa8000000 || /* stp */
					      (word & 0xfec00000) == 0xf8000000);  /* str */

		return is_hint || is_push;
	}
	registers[LAST_REGISTER] = (struct term){};
	return true;
}

bool accessor_evaluate(const u8 *code, size_t size, struct term results[2])
{
	struct term registers[LAST_REGISTER + 1] = { { .base = BASE_ARGUMENT } };

	for (struct bytes rest = { .next = code, .end = code + size }; bytes_remain(&rest);) {
		u32 word = bytes_unsigned(&rest, sizeof(word));

		if (word == RET) {
			results[0] = registers[0];
			results[1] = registers[1];
			return true;
		}
		if (!execute(registers, word))
			return false;
	}
	return false;
}

/* They follow the control block, and start as their address in the file is aligned. */
u64 accessor_thread_locals(const GElf_Phdr *segment)
{
	u64 padding =
		(segment->p_vaddr - THREAD_CONTROL_BLOCK_BYTES) & (MAX(segment->p_align, 1) - 1);

	return THREAD_CONTROL_BLOCK_BYTES + padding;
}
