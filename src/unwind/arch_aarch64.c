#include "unwind/arch.h"

#include "bpf/records.h"

/* In a signal frame: past siginfo, the start of ucontext, and the fault address. */
#define SIGNAL_REGISTERS_OFFSET (128 + 176 + 8)
#define BL_OPCODE 0x25

void arch_load_registers(struct cursor *cursor, const u64 *words)
{
	memcpy(cursor->registers, words, sizeof(cursor->registers));
	cursor->ip = words[WORD_IP];
}

/* The return address is still in the link register. */
struct rule *arch_entry_rule(void)
{
	return rule_simple(REGISTER_SP, 0, NULL, 0);
}

/* Go saves the link register at the bottom of a frame, and the frame pointer just below it. */
struct rule *arch_go_rule(s32 frame_size)
{
	const struct saved_register saved[] = {
		{ .number = REGISTER_RETURN, .offset = -frame_size },
		{ .number = REGISTER_FP, .offset = -frame_size - 8 }
	};

	return rule_simple(REGISTER_SP, frame_size, saved, frame_size ? ARRAY_SIZE(saved) : 0);
}

/* The vDSO's signal trampoline has no table. A handler returns to its very first instruction. */
struct rule *arch_known_code_rule(const struct site *site)
{
	const struct span *symbol =
		site->image ? spans_find_start(&site->image->functions, site->place.off) : NULL;
	struct saved_register saved[REGISTER_COUNT];

	if (!symbol || !streq(symbol->name, "__kernel_rt_sigreturn"))
		return NULL;
	for (u32 i = 0; i < REGISTER_COUNT; i++)
		saved[i] = (struct saved_register){
			.number = i, .offset = (s32)(SIGNAL_REGISTERS_OFFSET + i * sizeof(u64))
		};

	struct rule *rule = rule_simple(REGISTER_SP, 0, saved, REGISTER_COUNT);

	rule->is_signal_frame = true;
	rule->next_ip = REGISTER_PC;
	return rule;
}

/* Code with no table and no frame of its own has its caller in the link register. */
enum leaf_guess arch_step_bare_leaf(struct cursor *cursor, struct code_reader *reader)
{
	u64 caller = arch_return_address(cursor->registers[REGISTER_RETURN]);
	const struct mapping *own = space_find(reader->process->space, cursor->ip);

	/* Within one file, the register may be left over from a call that this function made. */
	if (!code_site(reader, caller, true) || reader->mapping == own)
		return LEAF_UNKNOWN;
	cursor->ip = caller;
	return LEAF_STEPPED;
}

u64 arch_direct_callee(struct code_reader *reader, u64 return_address)
{
	u32 call;
	u64 address = return_address - sizeof(call);

	if (!code_read(reader, address, &call, sizeof(call)) || call >> 26 != BL_OPCODE)
		return 0;
	/* The low 26 bits are a signed count of instructions. */
	return address + (s64)((s32)(call << 6) >> 6) * (s64)sizeof(call);
}

u64 arch_last_return_address(struct cursor *cursor)
{
	return arch_return_address(cursor->registers[REGISTER_RETURN]);
}
