#include "unwind/unwind.h"

#include "unwind/arch.h"

/* A program's entry point has at most aligned its stack. */
#define ENTRY_FRAME_BYTES 64
/* Above a thread's first frame there is only its thread-local storage. */
#define THREAD_START_BYTES (8 * KIB)

enum step {
	STEP_UNKNOWN, /* the next way of stepping may know */
	STEP_FAILED,
	STEP_TO_CALLER,
	STEP_AT_ROOT
};

/* The frame that is being left. */
struct walk {
	struct cursor cursor;
	struct code_reader *reader;
	struct site *site;
	bool was_interrupted; /* by the sample or by a signal, so its address is no return address
			       */
	bool is_signal_frame; /* set by the step */
};

static inline enum step step_by_rule(struct walk *walk)
{
	const struct rule *rule = rule_for(walk->site);

	if (rule->kind == RULE_UNKNOWN)
		return STEP_UNKNOWN;
	if (rule->kind == RULE_OUTERMOST)
		return STEP_AT_ROOT;
	walk->is_signal_frame = rule->is_signal_frame;
	return rule_step(rule, &walk->cursor) ? STEP_TO_CALLER : STEP_FAILED;
}

static enum step step_by_code(struct walk *walk)
{
	if (!walk->was_interrupted || !walk->site->image)
		return STEP_UNKNOWN;

	enum leaf_guess guess = arch_step_bare_leaf(&walk->cursor, walk->reader);

	if (guess == LEAF_IS_NEW_THREAD)
		return STEP_AT_ROOT;
	return guess == LEAF_STEPPED ? STEP_TO_CALLER : STEP_UNKNOWN;
}

/* The dynamic loader's entry point and musl's have no table to say that they are outermost. */
static enum step stop_at_stack_top(struct walk *walk)
{
	const struct cursor *cursor = &walk->cursor;
	u64 used = cursor->top - cursor->registers[REGISTER_SP];
	bool may_start_thread = !walk->was_interrupted && !cursor->registers[REGISTER_FP];

	if (cursor->top && used <= (may_start_thread ? THREAD_START_BYTES : ENTRY_FRAME_BYTES))
		return STEP_AT_ROOT;
	return STEP_UNKNOWN;
}

static enum step step_by_frame_pointer(struct walk *walk)
{
	struct cursor *cursor = &walk->cursor;
	u64 *registers = cursor->registers, fp = registers[REGISTER_FP];

	if (fp < registers[REGISTER_SP] || fp % sizeof(u64) ||
	    !cursor_read(cursor, fp + sizeof(u64), &registers[REGISTER_RETURN]) ||
	    !cursor_read(cursor, fp, &registers[REGISTER_FP]))
		return STEP_FAILED;
	registers[REGISTER_SP] = fp + 2 * sizeof(u64);
	cursor->ip = arch_return_address(registers[REGISTER_RETURN]);
	return STEP_TO_CALLER;
}

/* The first that knows the frame decides. */
static enum step (*const steppers[])(struct walk *walk) = {
	step_by_rule,
	step_by_code,
	stop_at_stack_top,
	step_by_frame_pointer,
};

static enum step leave_frame(struct walk *walk)
{
	enum step step = STEP_UNKNOWN;

	walk->is_signal_frame = false;
#pragma GCC unroll 8
	for (size_t i = 0; i < ARRAY_SIZE(steppers); i++) {
		step = steppers[i](walk);
		if (step != STEP_UNKNOWN)
			break;
	}
	walk->was_interrupted = walk->is_signal_frame;
	return step;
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
	struct walk walk = { .cursor = unwind_cursor(stack),
			     .reader = reader,
			     .was_interrupted = !stack->starts_at_return };
	bool may_go_on_elsewhere = stack->user == USER_STACK_PARTIAL;

	for (bool is_leaf = true;; is_leaf = false) {
		walk.site = code_site(reader, walk.cursor.ip, !walk.was_interrupted);
		/* The innermost address is certain even if unknown. Others may be garbage. */
		if (!walk.site && !is_leaf)
			return STACK_BROKEN;
		if (!frames_add(frames, walk.cursor.ip,
				&(walk.site ?: &reader->index->unmapped)->place))
			return STACK_TRUNCATED;
		if (!walk.site)
			return STACK_BROKEN;

		enum step step = leave_frame(&walk);

		if (step == STEP_AT_ROOT)
			return STACK_ROOT;
		if (step != STEP_TO_CALLER)
			return walk.cursor.left_the_copy && may_go_on_elsewhere ? STACK_TRUNCATED :
										  STACK_BROKEN;
		may_go_on_elsewhere |= walk.is_signal_frame;
	}
}

static enum stack_end name_chain(struct code_reader *reader, const struct raw_stack *stack,
				 struct frames *frames)
{
	u64 ip = stack->registers[WORD_IP];
	struct site *site = code_site(reader, ip, stack->starts_at_return);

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
