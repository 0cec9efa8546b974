/* What one machine instruction means for a probe. Each architecture has its own decoder. */
#pragma once

#include <gelf.h>

#include "base/util.h"

#define LONGEST_INSTRUCTION 15

struct opcode {
	u32 length;
	bool falls_through, is_call, is_indirect_jump, is_padding;
	u64 target;	  /* of a direct jump or call, or 0 */
	u64 data;	  /* a fixed address that it accesses or computes, or 0 */
	u32 data_size;	  /* 0 if it only computes the address */
	const char *harm; /* why the kernel cannot probe it safely, or NULL */
	/* A trap between these two makes the second fail, and the program retry for ever. */
	bool begins_exclusive, ends_exclusive;
};

bool opcode_knows_machine(const GElf_Ehdr *file);

/* Returns false if the bytes, which belong at `address`, are no instruction. */
bool opcode_decode(const GElf_Ehdr *file, const u8 *bytes, size_t size, u64 address,
		   struct opcode *opcode);
