/* Works out what a short function without branches returns. Each architecture has its decoder. */
#pragma once

#include <gelf.h>

#include "base/util.h"

enum term_base {
	BASE_UNKNOWN,
	BASE_ZERO,
	BASE_ARGUMENT, /* the first */
	BASE_THREAD_POINTER,
};

/* `base + offset`, or with `is_loaded` the word at that address. Zeroed, it is unknown. */
struct term {
	u64 offset;
	enum term_base base;
	bool is_loaded;
};

static inline struct term term_constant(u64 value)
{
	return (struct term){ .base = BASE_ZERO, .offset = value };
}

static inline struct term term_sum(struct term a, struct term b)
{
	if (a.is_loaded || b.is_loaded || (a.base != BASE_ZERO && b.base != BASE_ZERO))
		return (struct term){};
	return (struct term){ .base = a.base == BASE_ZERO ? b.base : a.base,
			      .offset = a.offset + b.offset };
}

static inline struct term term_load(struct term address)
{
	if (address.is_loaded)
		return (struct term){};
	address.is_loaded = true;
	return address;
}

/* The e_machine of the code that the functions below understand. */
extern const GElf_Half accessor_machine;

/* Gives the two registers in which results are returned. Returns false if it cannot follow. */
bool accessor_evaluate(const u8 *code, size_t size, struct term results[2]);

/* The offset from the thread pointer to an executable's thread-local variables. */
u64 accessor_thread_locals(const GElf_Phdr *segment);
