#include "resolve/stack.h"

#include <linux/perf_event.h>

#include "unwind/skid.h"

/* A stack that was taken inside a raw tracepoint starts with the frames that ran our program. */
static bool is_tracing_frame(const struct place *place)
{
	return !place->sym || after_prefix(place->sym, "bpf_") ||
	       after_prefix(place->sym, "__bpf_trace_") ||
	       after_prefix(place->sym, "__traceiter_") ||
	       after_prefix(place->sym, "perf_trace_") ||
	       after_prefix(place->sym, "finish_task_switch");
}

static void add_kernel_frames(struct kernel_names *kernel, const struct raw_event *event,
			      const struct raw_stack *stack, struct frames *frames)
{
	bool in_tracing = event->starts_in_tracing;

	for (u32 i = 0, first = !event->lacks_leaf; i < stack->kernel_depth; i++) {
		/* A precise event's chain has markers between its halves. */
		if (stack->kernel[i] >= (u64)PERF_CONTEXT_MAX ||
		    !is_kernel_address(stack->kernel[i]))
			continue;

		struct place *place = kernel_place(kernel, stack->kernel[i], !first);

		first = false;
		in_tracing = in_tracing && is_tracing_frame(place);
		if (!in_tracing)
			frames_add(frames, stack->kernel[i], place);
	}
}

static enum stack_end add_frames(struct kernel_names *kernel, struct code_reader *reader,
				 const struct raw_event *event, const struct raw_stack *stack,
				 const struct frame *leaf, struct frames *frames)
{
	frames->all.count = frames->real_count = 0;
	if (!stack || event->lacks_leaf)
		frames_add(frames, leaf->ip, leaf->place);
	if (!stack)
		return STACK_BROKEN;
	/* The interrupt for a user instruction can arrive once the thread is in the kernel. */
	if (!event->may_skid || is_kernel_address(leaf->ip))
		add_kernel_frames(kernel, event, stack, frames);

	enum stack_end end = unwind_stack(reader, stack, frames);

	if (event->may_skid && !skid_undo(reader, stack, leaf, frames))
		return STACK_BROKEN;
	if (end == STACK_ROOT && stack->kernel_is_cut)
		return STACK_TRUNCATED;
	return end;
}

enum stack_end stack_resolve(struct frames *frames, struct kernel_names *kernel,
			     struct code_reader *reader, const struct raw_event *event,
			     const struct raw_stack *stack, const struct frame *leaf)
{
	enum stack_end end = add_frames(kernel, reader, event, stack, leaf, frames);

	if (!stack || !stack_loan_has_ended(&stack->loan))
		return end;

	struct raw_stack copied = *stack;

	copied.bytes = copied.loan.copy;
	return add_frames(kernel, reader, event, &copied, leaf, frames);
}
