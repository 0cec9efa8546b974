/* What the workload `snapshot` writes. Its stack's bytes follow, and then its /proc/self/maps. */
#pragma once

#include <stdint.h>

struct snapshot {
	uint64_t ip, sp, fp, link;
	uint64_t base, top;	   /* of the stack's bytes */
	uint64_t function, global; /* as offsets from where the binary was loaded */
};
