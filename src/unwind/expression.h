/*
 * The part of DWARF's stack machine that unwind tables use: PLTs, signal frames, realigned stacks.
 */
#pragma once

#include "symbol/bytes.h"
#include "unwind/rule.h"

/* The stack starts with `frame`, the frame's address, on it. */
bool expression_evaluate(struct bytes code, struct cursor *cursor, u64 frame, u64 *value);
