#include "unwind/unwind.h"

#include "unwind/arch.h"

/* A program's entry point has at most aligned its stack. */
#define ENTRY_FRAME_BYTES 64
/* Above a thread's first frame there is only its thread-local storage. */
#define THREAD_START_BYTES (8 * KIB)

enum step {
	STEP_FAILED,
	STEP_TO_CALLER,
	STEP_AT_ROOT
};

static bool step_by_frame_pointer(struct cursor *cursor)
{
	u64 *registers = cursor->registers, fp = registers[REGISTER_FP];

	if (fp < registers[REGISTER_SP] || fp % sizeof(u64) ||
	    !cursor_read(cursor, fp + sizeof(u64), &registers[REGISTER_RETURN]) ||
	    !cursor_read(cursor, fp, &registers[REGISTER_FP]))
		return false;
	registers[REGISTER_SP] = fp + 2 * sizeof(u64);
	cursor->ip = arch_return_address(registers[REGISTER_RETURN]);
	return true;
}

/* The dynamic loader's entry point and musl's have no table to say that they are outermost. */
static bool is_at_stack_top(const struct cursor *cursor, bool is_leaf)
{
	u64 used = cursor->top - cursor->registers[REGISTER_SP];

	return cursor->top &&
	       (used <= ENTRY_FRAME_BYTES ||
		(!is_leaf && !cursor->registers[REGISTER_FP] && used <= THREAD_START_BYTES));
}

static enum step step_without_rule(struct cursor *cursor, struct code_reader *reader,
				   const struct site *site, bool is_leaf)
{
	enum leaf_guess guess =
		is_leaf && site->image ? arch_step_bare_leaf(cursor, reader) : LEAF_UNKNOWN;

	if (guess == LEAF_STEPPED)
		return STEP_TO_CALLER;
	if (guess == LEAF_IS_NEW_THREAD || is_at_stack_top(cursor, is_leaf))
		return STEP_AT_ROOT;
	return step_by_frame_pointer(cursor) ? STEP_TO_CALLER : STEP_FAILED;
}

struct cursor unwind_cursor(const struct raw_stack *stack)
{
	struct cursor cursor = {
		.stack = stack->bytes, .base = stack->base, .size = stack->size, .top = stack->top
	};

	arch_load_registers(&cursor, stack->registers);
	return cursor;
}

static enum stack_end unwind_copy(struct code_reader *reader, const struct raw_stack *stack,
				  struct frames *frames)
{
	struct cursor cursor = unwind_cursor(stack);
	bool is_return = false, other_stack = stack->user == USER_STACK_PARTIAL;

	for (bool is_leaf = true;; is_leaf = false) {
		struct site *site = code_site(reader, cursor.ip, is_return);

		/* The innermost address is certain even if unknown. Others may be garbage. */
		if (!site && !is_leaf)
			return STACK_BROKEN;
		if (!frames_add(frames, cursor.ip,
				site ? &site->place : &reader->index->unmapped.place))
			return STACK_TRUNCATED;
		if (!site)
			return STACK_BROKEN;

		const struct rule *rule = rule_for(site);
		enum step step = STEP_AT_ROOT;

		if (rule->kind == RULE_UNKNOWN)
			step = step_without_rule(&cursor, reader, site, !is_return);
		else if (rule->kind != RULE_OUTERMOST)
			step = rule_step(rule, &cursor) ? STEP_TO_CALLER : STEP_FAILED;
		if (step == STEP_AT_ROOT)
			return STACK_ROOT;
		if (step == STEP_FAILED)
			return cursor.left_the_copy && other_stack ? STACK_TRUNCATED : STACK_BROKEN;
		is_return = !rule->is_signal_frame;
		other_stack |= rule->is_signal_frame;
	}
}

static enum stack_end name_chain(struct code_reader *reader, const struct raw_stack *stack,
				 struct frames *frames)
{
	u64 ip = stack->registers[WORD_IP];
	struct site *site = code_site(reader, ip, false);

	if (!frames_add(frames, ip, site ? &site->place : &reader->index->unmapped.place))
		return STACK_TRUNCATED;
	for (size_t i = 0; i < stack->return_count; i++) {
		ip = arch_return_address(stack->returns[i]);
		site = code_site(reader, ip, true);
		if (!site)
			return STACK_BROKEN;
		if (!frames_add(frames, ip, &site->place))
			return STACK_TRUNCATED;
	}
	if (stack->user == USER_STACK_WHOLE && stack->end_is_unknown)
		return site && rule_for(site)->kind == RULE_OUTERMOST ? STACK_ROOT : STACK_BROKEN;
	if (stack->user == USER_STACK_WHOLE)
		return STACK_ROOT;
	return stack->user == USER_STACK_PARTIAL ? STACK_TRUNCATED : STACK_BROKEN;
}

enum stack_end unwind_stack(struct code_reader *reader, const struct raw_stack *stack,
			    struct frames *frames)
{
	if (stack->user == USER_STACK_NONE)
		return STACK_ROOT;
	if (stack->is_chain)
		return name_chain(reader, stack, frames);
	return unwind_copy(reader, stack, frames);
}
