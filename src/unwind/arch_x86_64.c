#include "unwind/arch.h"

#include "bpf/records.h"

#define REGISTER_AX 0
#define DIRECT_CALL 0xe8
#define LONGEST_CALL 7

static const struct saved_register return_and_fp[] = { { .number = REGISTER_RETURN, .offset = -8 },
						       { .number = REGISTER_FP, .offset = -16 } };

void arch_load_registers(struct cursor *cursor, const u64 *words)
{
	/* ax, dx, cx, bx, si, di, bp, sp, r8 to r15, ip */
	static const u8 word_of[REGISTER_COUNT] = { 10, 12, 11, 5, 13, 14, WORD_FP, WORD_SP, 9,
						    8,	7,  6,	3, 2,  1,  0,	    WORD_IP };

	for (size_t i = 0; i < REGISTER_COUNT; i++)
		cursor->registers[i] = words[word_of[i]];
	cursor->ip = words[WORD_IP];
}

struct rule *arch_entry_rule(void)
{
	return rule_simple(REGISTER_SP, 8, return_and_fp, 1);
}

struct rule *arch_go_rule(s32 frame_size)
{
	return rule_simple(REGISTER_SP, (s32)((u32)frame_size + 8), return_and_fp,
			   frame_size ? 2 : 1);
}

/* Python's trampolines take 8 bytes of stack and keep no frame pointer. */
struct rule *arch_known_code_rule(const struct site *site)
{
	return !site->image && site->place.sym && after_prefix(site->place.sym, "py::") ?
		       rule_simple(REGISTER_SP, 16, return_and_fp, 1) :
		       NULL;
}

/*
 * `code` holds the bytes before a return address: E8 and an offset, or FF /2 in any of its lengths.
 */
static bool ends_with_call(const u8 code[LONGEST_CALL])
{
	for (size_t length = 2; length <= LONGEST_CALL; length++) {
		const u8 *start = code + LONGEST_CALL - length;

		if (length == 5 ? start[0] == DIRECT_CALL :
				  start[0] == 0xff && (start[1] & 0x38) == 0x10)
			return true;
	}
	return false;
}

/* glibc's clone leaves its system call out of the tables, and start-up stubs have none at all. */
enum leaf_guess arch_step_bare_leaf(struct cursor *cursor, struct code_reader *reader)
{
	static const u8 syscall_then_test[] = { 0x0f, 0x05, 0x48, 0x85, 0xc0 };
	u8 code[LONGEST_CALL];
	u64 caller;

	if (!cursor->registers[REGISTER_AX] &&
	    code_read(reader, cursor->ip - 2, code, sizeof(code)) &&
	    !memcmp(code, syscall_then_test, sizeof(syscall_then_test)))
		return LEAF_IS_NEW_THREAD;
	if (!cursor_read(cursor, cursor->registers[REGISTER_SP], &caller) ||
	    !code_site(reader, caller, true) ||
	    !code_read(reader, caller - LONGEST_CALL, code, sizeof(code)) || !ends_with_call(code))
		return LEAF_UNKNOWN;
	cursor->registers[REGISTER_SP] += sizeof(u64);
	cursor->ip = cursor->registers[REGISTER_RETURN] = caller;
	return LEAF_STEPPED;
}

u64 arch_direct_callee(struct code_reader *reader, u64 return_address)
{
	struct __attribute__((packed)) {
		u8 opcode;
		s32 distance;
	} call;

	if (!code_read(reader, return_address - sizeof(call), &call, sizeof(call)) ||
	    call.opcode != DIRECT_CALL)
		return 0;
	return return_address + call.distance;
}

u64 arch_last_return_address(struct cursor *cursor)
{
	u64 word;

	return cursor_read(cursor, cursor->registers[REGISTER_SP] - sizeof(word), &word) ? word : 0;
}
