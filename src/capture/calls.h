/* The tables in which BPF pairs calls, counts them and adds up their lengths. */
#pragma once

#include "capture/sources.h"

/* After the events have described themselves, and before the object is loaded. */
void calls_configure(struct tgprof_bpf *skeleton, const struct program_options *options,
		     const struct event_list *list);

/* Once the run has ended: completes the sources' totals, and hands over what was added up. */
void calls_finish(struct sources *sources, void (*take)(void *context, const struct record *),
		  void *context);
