/* How to get from one frame to its caller's: a small rule, worked out once for each address. */
#pragma once

#include "symbol/site.h"

/* Registers have their DWARF numbers. */
#ifdef __x86_64__
enum {
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_RETURN = 16,
	REGISTER_COUNT
};
#else
enum {
	REGISTER_FP = 29,
	REGISTER_RETURN = 30,
	REGISTER_SP = 31,
	REGISTER_PC,
	REGISTER_COUNT
};
#endif

/* A frame's registers, and the copy of the stack that they point into. */
struct cursor {
	u64 registers[REGISTER_COUNT];
	u64 ip;
	const u8 *stack;
	u64 base, size;
	u64 top; /* 0 if unknown */
	bool left_the_copy;
};

static inline bool cursor_read(struct cursor *cursor, u64 address, u64 *value)
{
	if (!range_fits(address - cursor->base, sizeof(*value), cursor->size)) {
		cursor->left_the_copy = true;
		return false;
	}
	memcpy(value, cursor->stack + (address - cursor->base), sizeof(*value));
	return true;
}

enum rule_kind {
	RULE_UNKNOWN,
	RULE_OUTERMOST,
	RULE_SIMPLE, /* the frame is at a register plus an offset, and registers are saved in it */
	RULE_EXPRESSION, /* something needs DWARF's stack machine */
};

/* How to get the caller's value of a register. "At" is where it is saved; "as" is the value. */
enum recovery {
	RECOVER_UNCHANGED,
	RECOVER_NOTHING,
	RECOVER_AT_OFFSET, /* from the frame's address */
	RECOVER_AS_OFFSET,
	RECOVER_FROM_REGISTER,
	RECOVER_AT_EXPRESSION,
	RECOVER_AS_EXPRESSION,
};

struct saved_register {
	u8 number;
	u8 how;	    /* an enum recovery, which a RULE_SIMPLE takes to be RECOVER_AT_OFFSET */
	u16 length; /* of an expression */
	s32 offset; /* or the other register, or where the expression is in the rule's `code` */
};

struct rule {
	u8 kind;
	bool is_signal_frame; /* the next address was interrupted, and is no return address */
	u8 next_ip;	      /* the register that holds the caller's address after the step */
	u8 saved_count;
	struct saved_register frame; /* the canonical frame address */
	const u8 *code;		     /* in the same block */
	struct saved_register saved[];
};

const struct rule *rule_make(struct site *site);

static inline const struct rule *rule_for(struct site *site)
{
	return site->rule ?: rule_make(site);
}

/* Returns a RULE_SIMPLE to be freed, for code that has no table but a known shape. */
struct rule *rule_simple(u32 frame_register, s32 frame_offset, const struct saved_register *saved,
			 size_t count);

/* Moves the cursor to the caller. */
bool rule_step(const struct rule *rule, struct cursor *cursor);
