/*
 * A stack is taken where the interrupt arrives. A precise event, or a memory sample on the timer,
 * blames an instruction that ran a little earlier, perhaps in another function.
 */
#pragma once

#include "unwind/unwind.h"

/*
 * Makes `frames`, the interrupt's stack, that of `blamed`. Where its callers cannot be known, it
 * leaves that one frame and returns false.
 */
bool skid_undo(struct code_reader *reader, const struct raw_stack *stack,
	       const struct frame *blamed, struct frames *frames);
