/* What is known, without running the code, of the contents of a register or a stack slot. */
#pragma once

#include "types/layout.h"

enum value_kind {
	VALUE_UNREACHED, /* no path has given it a value yet */
	VALUE_NUMBER,
	VALUE_FRAME, /* an address on the stack, counted from the caller's stack pointer */
	VALUE_POINTER
};

/* Each kind is an offset plus a multiple of a stride. Only a pointer has a type. */
struct value {
	struct position at;
	enum value_kind kind;
	/* Numbers with the same one, other than 0, have the same multiple, as in `8 * i - i`. */
	u32 symbol;
};

/* It may well be a pointer. */
#define UNKNOWN_VALUE ((struct value){ .kind = VALUE_NUMBER, .at.stride = 1 })

struct value value_constant(s64 number);
struct value value_pointer(struct type *type, s64 offset, bool is_alone);
struct value value_add(struct value a, struct value b);
struct value value_subtract(struct value a, struct value b);
struct value value_multiply(struct value value, s64 factor);

/* The eight bytes at a position. */
struct value value_stored_at(struct position at);

/* What holds on both of two paths. */
struct value value_merge(struct value a, struct value b);
bool value_equals(struct value a, struct value b);

/* Two variables are in one register. The result is no pointer if they contradict each other. */
struct value value_of_both(struct value a, struct value b);

/* A variable is in a register, of which the instructions so far have said `flowed`. */
struct value value_declared(struct value flowed, struct value variable);
