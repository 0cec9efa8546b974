/* What the registers and the stack slots hold at one instruction, and how it changes them. */
#pragma once

#include "types/variables.h"

#define MAX_SLOTS 32

struct slot {
	s32 offset;
	struct value value;
};

struct state {
	struct value registers[STEP_REGISTERS];
	u32 slot_count;
	struct slot slots[MAX_SLOTS]; /* any other is unknown */
};

/* What stays the same throughout a function. */
struct machine {
	struct type_table *types;
	const struct binary *binary;
	const struct bindings *bindings;
	u64 function;	    /* its entry's id */
	s32 lowest_escaped; /* slots from here up may be changed through pointers */
};

/* Only the stack pointer is known at the entry, and not even that anywhere else. */
void state_init(struct state *state, bool is_entry);

/* Returns whether `into` changed. */
bool state_merge(struct state *into, const struct state *other);

/* Runs one instruction. Returns where its memory operand points. */
struct value state_run(struct state *state, struct machine *machine, const struct vertex *vertex);

/* A pointer into the global variable at an address. `function` may be 0. */
struct value global_at(struct type_table *types, const struct binary *binary, u64 function,
		       u64 address);
