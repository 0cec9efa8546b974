/* Turns a run of x86-64 instructions into a recipe. */
#pragma once

#include <Zydis/Zydis.h>

#include "memory/recipe.h"

struct instruction {
	u64 address; /* within the ELF file */
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* Whether it reads or writes data. Hints and branches do not count. */
bool lift_accesses_memory(const struct instruction *instruction);

/*
 * `path` holds the instructions that ran before `next_address`, the latest first. The access is
 * that of path[culprit]; there is none if `culprit` is past the end.
 */
void lift_path(struct recipe *recipe, const struct instruction *path, size_t length, size_t culprit,
	       u64 next_address);

/*
 * `path` holds instructions that are about to run, in order, and the access is the last one's.
 * Returns false if the path cannot be followed; one of a single instruction always can.
 */
bool lift_ahead(struct recipe *recipe, const struct instruction *path, size_t length);
