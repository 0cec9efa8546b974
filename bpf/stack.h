/* Captures a task's stacks into a reserved record. */
#pragma once

#include "arch.h"

/* Large frames leave untouched pages in mid-stack. A longer gap is taken for the stack's end. */
#define MAX_GAP_PAGES 8
#define BLOCK_PAGES 8
/* Start-up code leaves small numbers, such as argc, in the frame pointer. */
#define NULL_FRAME_POINTER_LIMIT 4096

enum kernel_stack {
	NO_KERNEL_STACK,
	KERNEL_STACK_HERE,
	KERNEL_STACK_OF_SLEEPER
};

struct stack_plan {
	__u64 base, top;
	__u32 pages; /* to copy */
	enum user_stack extent;
};

/* Global, so that the verifier checks its loop once and not for each size of record. */
__noinline int count_readable_pages(__u64 base)
{
	int readable = 1;

	/* Older verifiers check a global function even if nothing calls it. */
	if (settings.stack_mode != STACKS_COPY)
		return 0;
	for (int page = 1; page < settings.stack_pages && page - readable < MAX_GAP_PAGES; page++) {
		char byte;

		if (!bpf_probe_read_user(&byte, 1, (void *)base + (__u64)page * STACK_PAGE))
			readable = page + 1;
		/* Forgetting the value lets the verifier merge the two branches. */
		bpf_probe_read_kernel(&readable, sizeof(readable), &(int){ readable });
	}
	return readable;
}

/* Go keeps a register on its goroutine, whose first two words are the bounds of its stack. */
static __always_inline __u64 goroutine_top(struct task_struct *task, __u64 sp, __u64 reach)
{
	__u64 bounds[2], size;

	bpf_probe_read_user(bounds, sizeof(bounds), (void *)user_registers(task)[WORD_GOROUTINE]);
	size = bounds[1] - bounds[0];
	if (size & (size - 1) || sp - bounds[0] >= size || bounds[1] - sp > reach)
		return 0;
	return bounds[1] - 1;
}

/* A pthread's stack ends below its thread pointer, and the main thread's at `start_stack`. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp, bool is_sleeper)
{
	__u64 reach = (__u64)(settings.stack_pages - 1) * STACK_PAGE - RED_ZONE;
	__u64 top = thread_pointer(task);

	if (top - sp <= reach)
		return top;
	top = task->mm->start_stack;
	if (top - sp <= reach)
		return top;
	return is_sleeper ? 0 : goroutine_top(task, sp, reach);
}

static __always_inline void plan_stack(struct stack_plan *plan, struct task_struct *task,
				       bool is_sleeper)
{
	*plan = (struct stack_plan){};
	if (!has_user_context(task))
		return;
	if (settings.stack_mode == STACKS_WALK) {
		plan->extent = USER_STACK_PARTIAL;
		return;
	}

	__u64 sp = user_registers(task)[WORD_SP];

	/* An epilogue's unwind rules still point at registers just below the stack pointer. */
	plan->base = (sp - RED_ZONE) & -STACK_PAGE;
	plan->top = stack_top(task, sp, is_sleeper);
	plan->extent = plan->top ? USER_STACK_WHOLE : USER_STACK_PARTIAL;
	if (plan->top)
		plan->pages = (plan->top - plan->base) / STACK_PAGE + 1;
	else
		plan->pages = is_sleeper ? settings.stack_pages : count_readable_pages(plan->base);
}

/* Both helpers fill the buffer with zeros when the memory cannot be read. */
static __always_inline long read_user(void *to, __u32 size, __u64 from, struct task_struct *sleeper)
{
	if (!sleeper)
		return bpf_probe_read_user(to, size, (void *)from);
	return bpf_copy_from_user_task(to, size, (void *)from, sleeper, 0);
}

struct page_copy {
	__u8 bytes[STACK_PAGE];
};

struct block_copy {
	struct page_copy pages[BLOCK_PAGES];
};

/*
 * Page by page, because one missing page fails a whole read. `wanted` counts the pages from here to
 * the top. These are global, so that their callers' loops have no branch for the verifier to
 * follow.
 */
__noinline int copy_page(struct page_copy *to, __u64 from, int wanted)
{
	if (to && wanted > 0)
		read_user(to, sizeof(*to), from, NULL);
	return 0;
}

__noinline int copy_block(struct block_copy *to, __u64 from, int wanted)
{
	for (int page = 0; to && page < BLOCK_PAGES && page < wanted; page++)
		read_user(&to->pages[page], STACK_PAGE, from + (__u64)page * STACK_PAGE, NULL);
	return 0;
}

static __always_inline void copy_user_stack(struct stack_capture *stack,
					    const struct stack_plan *plan, __u32 room_pages,
					    struct task_struct *sleeper)
{
	__u32 step = sleeper || room_pages < BLOCK_PAGES ? 1 : BLOCK_PAGES;

	for (__u32 page = 0; page < room_pages; page += step) {
		__u64 offset = (__u64)page * STACK_PAGE;
		void *to = (void *)(stack + 1) + offset;

		if (!sleeper && step == 1)
			copy_page(to, plan->base + offset, (int)(plan->pages - page));
		else if (!sleeper)
			copy_block(to, plan->base + offset, (int)(plan->pages - page));
		else if (page < plan->pages)
			read_user(to, STACK_PAGE, plan->base + offset, sleeper);
		else
			break;
	}
}

struct walk {
	struct stack_capture capture;
	__u64 addresses[MAX_WALKED_FRAMES];
};

static __always_inline void walk_user_stack(struct walk *walk, struct task_struct *sleeper)
{
	__u64 frame[2] = { walk->capture.registers[WORD_FP] };

	for (__u32 depth = 0; depth < MAX_WALKED_FRAMES; depth++) {
		if (read_user(frame, sizeof(frame), frame[0], sleeper)) {
			walk->capture.user_stack = USER_STACK_BROKEN;
			return;
		}
		walk->addresses[depth] = frame[1];
		walk->capture.user_bytes = (depth + 1) * sizeof(__u64);
		if (frame[0] < NULL_FRAME_POINTER_LIMIT) {
			walk->capture.user_stack = USER_STACK_WHOLE;
			return;
		}
	}
}

/* Global, so that the verifier checks its long loop once and not for each size of payload. */
__noinline int walk_own_stack(struct walk *walk)
{
	if (walk && settings.stack_mode == STACKS_WALK)
		walk_user_stack(walk, NULL);
	return 0;
}

static __always_inline void capture_context(struct stack_capture *stack, void *context,
					    struct task_struct *task, enum kernel_stack kernel,
					    const struct stack_plan *plan)
{
	struct task_struct *sleeper = kernel == KERNEL_STACK_OF_SLEEPER ? task : NULL;
	long kernel_bytes = 0;

	if (kernel == KERNEL_STACK_HERE)
		kernel_bytes = bpf_get_stack(context, stack->kernel, sizeof(stack->kernel), 0);
	else if (sleeper)
		kernel_bytes = bpf_get_task_stack(task, stack->kernel, sizeof(stack->kernel), 0);
	stack->kernel_depth = kernel_bytes > 0 ? (__u64)kernel_bytes / sizeof(__u64) : 0;
	stack->base = plan->base;
	stack->top = plan->top;
	stack->user_stack = plan->extent;
	stack->user_bytes = plan->pages * STACK_PAGE;
	bpf_probe_read_kernel(stack->registers, sizeof(stack->registers), user_registers(task));
	if (settings.stack_mode != STACKS_WALK || plan->extent == USER_STACK_NONE)
		return;
	if (sleeper)
		walk_user_stack((struct walk *)stack, sleeper);
	else
		walk_own_stack((struct walk *)stack);
}
