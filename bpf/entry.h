/* Tells an x86-64 NMI that came while the kernel was still saving a task's user registers. */
#pragma once

#include "records.h"

/* The stack that entry code uses before it has switched to the task's. */
#define ENTRY_AREA_START 0xfffffe0000000000ULL
#define ENTRY_AREA_SIZE 0x8000000000ULL

/* `ip` and `sp` are the interrupted code's. `saved_at` is where the user registers belong. */
static inline int entry_is_unfinished(__u64 ip, __u64 sp, __u64 saved_at)
{
	if (sp > saved_at && sp - saved_at <= REGISTER_WORDS * sizeof(__u64))
		return 1;
	if (sp - ENTRY_AREA_START < ENTRY_AREA_SIZE)
		return 1;
	/* A system call's first instructions run on the user's stack. */
	return (__s64)ip < 0 && (__s64)sp >= 0;
}
