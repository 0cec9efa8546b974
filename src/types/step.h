/* An instruction, reduced to what it does with addresses. Registers have DWARF's numbers. */
#pragma once

#include "types/layout.h"

#define STEP_REGISTERS 16
#define NO_REGISTER 0xff
#define RESULT_REGISTER 0
#define FRAME_REGISTER 6
#define STACK_REGISTER 7

enum step_kind {
	STEP_OTHER,
	STEP_PADDING,
	STEP_MOVE,
	STEP_ADDRESS, /* of its memory operand */
	STEP_ADD,
	STEP_SUBTRACT,
	STEP_MULTIPLY, /* by the constant */
	STEP_MASK,
	STEP_SELECT,
	STEP_EXCHANGE,
	STEP_PUSH,
	STEP_POP,
	STEP_LEAVE,
	STEP_CALL,
	STEP_BRANCH, /* this and the next go to the constant */
	STEP_JUMP,
	STEP_INDIRECT_JUMP,
	STEP_STOP
};

/* An operand is a register's number, or one of these. */
enum {
	OPERAND_MEMORY = STEP_REGISTERS,
	OPERAND_CONSTANT,
	OPERAND_OTHER
};

struct memory_operand {
	s64 displacement; /* with `is_absolute`, an address in the file */
	u8 base, index, scale;
	bool is_absolute, is_opaque;
	bool is_read, is_written;
	u16 size;
	enum usage usage;
};

struct step {
	u64 address;
	s64 constant;
	struct memory_operand memory;
	enum step_kind kind;
	u8 length, destination, source;
	bool is_narrow; /* its result is too short for a pointer */
	u16 clobbered;	/* a bit for each register that it writes */
};

/* Returns false for bytes that are no instruction, and on a machine that has no decoder. */
bool step_decode(const u8 *code, size_t size, u64 address, struct step *step);
