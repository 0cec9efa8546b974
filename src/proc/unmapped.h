/*
 * Notices code that was unmapped, in runs that do not hook munmap and mremap. Other code could be
 * moved there, and would take its names. Each sample tells how many pages of code its process had,
 * and /proc is read only if the mappings that we know add up to something else.
 */
#pragma once

#include "proc/tracker.h"

void unmapped_check_slowly(struct tracker *tracker, struct process *process, u16 code_pages);

/* `code_pages` is the low bits of the kernel's figure. Pointers to mappings may go stale. */
static inline void unmapped_check(struct tracker *tracker, struct process *process, u16 code_pages)
{
	if (process->code.has_grown || code_pages != process->code.pages)
		unmapped_check_slowly(tracker, process, code_pages);
}
