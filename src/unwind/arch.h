/* What the unwinder needs to know about an architecture. Rules are to be freed. */
#pragma once

#include "symbol/code.h"
#include "unwind/rule.h"

#ifdef __x86_64__
#define ARCH_MACHINE EM_X86_64
#define ARCH_ADDRESS_MASK UINT64_MAX
#else
#define ARCH_MACHINE EM_AARCH64
/* Pointer authentication signs return addresses in the bits above. */
#define ARCH_ADDRESS_MASK (((u64)1 << 48) - 1)
#endif

static inline u64 arch_return_address(u64 value)
{
	return value & ARCH_ADDRESS_MASK;
}

/* Fills the cursor from the words of a struct pt_regs. */
void arch_load_registers(struct cursor *cursor, const u64 *words);

/* The rule at a function's first instruction, which also holds in a PLT stub. */
struct rule *arch_entry_rule(void);

/* Returns NULL where frame pointers serve Go better. */
struct rule *arch_go_rule(s32 frame_size);

/* For code that has no table but is known by name. Else NULL. */
struct rule *arch_known_code_rule(const struct site *site);

enum leaf_guess {
	LEAF_UNKNOWN,
	LEAF_STEPPED,
	LEAF_IS_NEW_THREAD
};

/* For the innermost frame, in a wait of a binary that its tables leave out. */
enum leaf_guess arch_step_bare_leaf(struct cursor *cursor, struct code_reader *reader);

/* Returns where the call before `return_address` goes, if it is a direct one; else 0. */
u64 arch_direct_callee(struct code_reader *reader, u64 return_address);

/* Returns what is left where the innermost frame's latest call put its return address, or 0. */
u64 arch_last_return_address(struct cursor *cursor);
