/* Makes one list of frames of a raw sample's kernel and user stacks. */
#pragma once

#include "symbol/kernel.h"
#include "unwind/unwind.h"

/* Replaces the content of `frames`. With a NULL `stack` that is just the leaf. */
enum stack_end stack_resolve(struct frames *frames, struct kernel_names *kernel,
			     struct code_reader *reader, const struct raw_event *event,
			     const struct raw_stack *stack, const struct frame *leaf);
