/* Memory samples without a PMU: finds the access that a timer interrupt was waiting behind. */
#pragma once

#include "memory/paths.h"
#include "symbol/code.h"

enum timer_verdict {
	TIMER_ACCESS,
	TIMER_NO_ACCESS, /* the time went to something else */
	TIMER_UNCERTAIN, /* the code cannot be read, or its paths disagree */
	TIMER_IN_KERNEL,
};

struct timer_access {
	u64 ip;		  /* of the instruction that is to blame */
	u64 address;	  /* 0 if it is lost */
	u64 next_address; /* of its next run, where `address` is lost and the registers tell */

	/* For timer_upcoming_address(). */
	struct paths *paths;
	const struct recipe *upcoming;
	u64 load_bias;
};

enum timer_verdict timer_blame(struct code_reader *reader, u64 ip,
			       const struct sample_payload *payload, enum memory_op op,
			       struct timer_access *access);

/* Judges one sample against the paths that lead to its address. */
enum timer_verdict timer_judge(struct paths *paths, const struct recipe_inputs *inputs,
			       enum memory_op op, struct timer_access *access);

/*
 * The address that the same instruction is about to access, given pt_regs from just before it; or
 * 0.
 */
u64 timer_upcoming_address(const struct timer_access *access, const u64 *words, u64 thread_pointer,
			   enum memory_op op);
