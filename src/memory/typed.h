/* What is asked, and answered, about the type of the data that an instruction accessed. */
#pragma once

#include "memory/timer.h"

struct type_question {
	struct code_reader *reader;
	u64 ip; /* of the instruction that made the access */
	enum memory_op op;
	const struct datum *datum; /* its address is 0 if that was lost */
	const struct sample_payload *payload;
	/* How the timer found the access; NULL on PEBS and IBS, whose registers may be later ones.
	 */
	const struct timer_access *timer;
};

/* The strings are valid until the next question. */
struct data_type {
	const char *name;   /* "order", "THD" */
	const char *member; /* "header.flags", "+0x68"; NULL if only the type is known */
};
