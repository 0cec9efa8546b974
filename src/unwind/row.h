/* Runs a function's call frame instructions up to one address, in fixed memory. */
#pragma once

#include "symbol/cfi.h"
#include "unwind/rule.h"

/* Where the caller's value of one register is. */
struct column {
	enum recovery how;
	u32 length; /* of the expression */
	union {
		u64 number; /* an offset from the frame's address, or a register */
		const u8 *expression;
	};
};

struct row {
	/* The frame's address is an expression's value if there is one, else register plus offset.
	 */
	struct column frame_expression;
	u64 frame_register, frame_offset;
	struct column columns[REGISTER_COUNT];
};

/* Returns false if the instructions make no sense. */
bool row_at(const struct cfi_program *program, u64 address, struct row *row);
