/* What one machine instruction means for a probe. Each architecture has its own decoder. */
#pragma once

#include <gelf.h>

#include "base/util.h"

#define LONGEST_INSTRUCTION 15

enum stack_base {
	NOT_ON_STACK,
	FROM_STACK_POINTER,
	FROM_FRAME_POINTER
};

struct opcode {
	u32 length;
	bool falls_through, is_call, is_return, is_indirect_jump, is_padding, enters_kernel;
	u64 target;	  /* of a direct jump or call, or 0 */
	u64 data;	  /* a fixed address that it accesses or computes, or 0 */
	u32 data_size;	  /* 0 if it only computes the address */
	const char *harm; /* why the kernel cannot probe it safely, or NULL */
	/* A trap between these two makes the second fail, and the program retry for ever. */
	bool begins_exclusive, ends_exclusive;

	/* x86-64 only. */
	u64 constant;	    /* that it loads */
	bool exposes_stack; /* it copies or sets the stack pointer, other than for a frame */
	bool pops, only_sets_flags, is_emulated;
	enum stack_base stack_base; /* of its memory operand */
	s64 stack_offset;

	/* arm64 only, where an address takes two: a register gets a page, and then an offset. */
	u8 destination, source;
	u64 page;
	bool adds_offset;
	u32 offset;
};

bool opcode_knows_machine(const GElf_Ehdr *file);

/* Returns false if the bytes, which belong at `address`, are no instruction. */
bool opcode_decode(const GElf_Ehdr *file, const u8 *bytes, size_t size, u64 address,
		   struct opcode *opcode);

/* Returns their length if the bytes spell a direct call of `function`, and otherwise 0. */
u32 opcode_calls(const u8 *bytes, size_t size, u64 address, u64 function);
