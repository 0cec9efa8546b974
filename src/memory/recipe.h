/*
 * A recipe recovers the address of an access from the registers that were sampled just after it. It
 * is the data flow of the instructions that led there. Values spread through it forwards from the
 * inputs that survive, and backwards through the operations that can be undone.
 */
#pragma once

#include "bpf/records.h"
#include "model/sample.h"

#define MAX_NODES 250
#define NO_NODE 0xff

enum operation {
	OP_OPAQUE, /* nothing is known of how it was made */
	OP_CONSTANT,
	OP_LOAD_BIAS, /* added to addresses within the ELF file */
	OP_THREAD_POINTER,
	OP_LOAD, /* `width` bits from memory that nothing has written since */
	OP_ADD,
	OP_SUBTRACT,
	OP_MULTIPLY,
	OP_XOR,
	OP_AND,
	OP_OR,
	OP_SHIFT_LEFT,
	OP_SHIFT_RIGHT,
	OP_SHIFT_SIGNED,
	OP_MULTIPLY_HIGH,
	OP_DIVIDE,
	OP_TRUNCATE,	/* to `width` bits */
	OP_SIGN_EXTEND, /* from `width` bits */
	OP_MERGE,	/* the low `width` bits of the first input, and the rest of the second */
	OP_COMPARE,	/* x86's flags after subtracting, at `width` bits */
	OP_SUM_FLAGS, /* x86's flags after an addition whose result is the input; never computed */
	OP_CONDITION, /* 1 if the flags meet x86's condition number `width` */
	OP_SELECT,    /* the first input if the third is 1, else the second */
};

struct node {
	u8 operation, width;
	u8 inputs[3];
	/* What is known of its value when the sample is taken. */
	bool has_outcome, outcome; /* of a branch that the path took, or did not */
	u64 constant;
};

/* The sampled registers that a recipe starts from: the 16 general ones, then the flags. */
#define RECIPE_INPUTS 17

struct recipe {
	u32 node_count;
	u8 sampled[RECIPE_INPUTS];	   /* the node that each register holds */
	u8 addresses[MEMORY_OP_STORE + 1]; /* for each operation, its address's node or NO_NODE */
	struct node nodes[MAX_NODES];
};

/* Recipes are stored cut off after their last node. */
static inline size_t recipe_size(const struct recipe *recipe)
{
	return offsetof(struct recipe, nodes) + recipe->node_count * sizeof(struct node);
}

struct recipe_inputs {
	u64 registers[RECIPE_INPUTS];
	u64 load_bias, thread_pointer;
	const struct peek *peeks; /* MAX_PEEKS of them */
};

enum recipe_result {
	RECIPE_CONTRADICTED, /* the program cannot have come by this path */
	RECIPE_NO_ACCESS,
	RECIPE_ADDRESS_LOST,
	RECIPE_SOLVED,
};

enum recipe_result recipe_solve(const struct recipe *recipe, const struct recipe_inputs *inputs,
				enum memory_op op, u64 *address);

/*
 * For a path that has yet to run. Returns the address only if the inputs decide every branch on the
 * way as the path has it, and otherwise 0.
 */
u64 recipe_foresee(const struct recipe *recipe, const struct recipe_inputs *inputs,
		   enum memory_op op);

/* Whether the registers alone always give the addresses, whatever their values. */
bool recipe_is_sufficient(const struct recipe *recipe);
