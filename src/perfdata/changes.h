/* The records that tell of threads, mappings, cgroups and the kernel's code. */
#pragma once

#include "perfdata/machine.h"

/*
 * Applies such a record to the machine, at the machine's time, and tells `sink` what concerns it.
 * `is_made_up` is for those that perf writes about what was there before it started. Returns false
 * if the record is too short.
 */
bool changes_apply(struct machine *machine, struct raw_sink *sink,
		   const struct perf_event_header *record, bool is_made_up);
