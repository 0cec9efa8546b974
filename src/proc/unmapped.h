/*
 * Notices code that was unmapped, in runs that do not hook munmap and mremap. Other code could be
 * moved there, and would take its names. Each sample tells how many pages of code its process had,
 * and /proc is read only if the mappings that we know add up to something else.
 */
#pragma once

#include "proc/tracker.h"

/* `code_pages` is the low bits of the kernel's figure. */
static inline bool unmapped_is_in_doubt(const struct process *process, u16 code_pages)
{
	return process->code.has_grown || code_pages != process->code.pages;
}

/* Pointers to processes and mappings may go stale. */
void unmapped_check(struct tracker *tracker, struct process *process, u16 code_pages);
