/* How much memory and how many descriptors a run takes, given its events and the CPUs. */
#pragma once

#include "capture/program.h"

struct budget {
	u64 ring_size, max_record,
		wake_bytes; /* for each CPU; `ring_size` is 0 if no ring is needed */
	u64 sideband_size;
	u64 descriptors;
	u32 openings_per_cpu;
};

/* `requested_ring` is the user's --buffer, or 0. */
struct budget budget_for(const struct event_list *list, const struct program_options *options,
			 const struct cpus *online, u64 requested_ring);
