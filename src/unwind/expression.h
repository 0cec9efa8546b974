/*
 * The part of DWARF's stack machine that unwind tables use: PLTs, signal frames, realigned stacks.
 */
#pragma once

#include "unwind/rule.h"

/* Computes a frame's address. */
bool expression_value(const Dwarf_Op *operations, size_t count, struct cursor *cursor, u64 *value);

/* Recovers a register from the place that the operations describe. */
bool expression_register(const Dwarf_Op *operations, size_t count, struct cursor *cursor, u64 frame,
			 u64 *value);
