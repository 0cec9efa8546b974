/*
 * libdw sizes a frame by the highest register number that a table names, so five bad bytes can have
 * it fill gigabytes. It does survive a failed allocation, so it runs under a limit on memory.
 */
#include "symbol/cfi.h"

#include <sys/resource.h>

#include "proc/procfs.h"

#define HEADROOM (128 * MIB)
#define MEASURE_EVERY_NS (10 * NS_PER_MS)
/* Only a table with no index is ever this slow for a good reason, and then only a few times. */
#define SLOW_NS (2 * NS_PER_MS)
#define MAX_SLOW_NS (500 * NS_PER_MS)

static u64 memory_ceiling(u64 cpu_time)
{
	static u64 ceiling, measured_at;

	if (!ceiling || cpu_time - measured_at > MEASURE_EVERY_NS) {
		u64 used = procfs_own_data_size();

		ceiling = used ? used + HEADROOM : RLIM_INFINITY;
		measured_at = cpu_time;
	}
	return ceiling;
}

Dwarf_Frame *cfi_find_frame(struct cfi *cfi, u64 address)
{
	Dwarf_Frame *frame = NULL;
	struct rlimit usual;

	if (!cfi->table || getrlimit(RLIMIT_DATA, &usual))
		return NULL;

	u64 began = clock_ns(CLOCK_THREAD_CPUTIME_ID), ceiling = memory_ceiling(began);

	setrlimit(RLIMIT_DATA, &(struct rlimit){ MIN(ceiling, usual.rlim_cur), usual.rlim_max });

	bool is_found = dwarf_cfi_addrframe(cfi->table, address, &frame) == 0;
	u64 spent = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;

	setrlimit(RLIMIT_DATA, &usual);
	cfi->slow_ns += spent > SLOW_NS ? spent : 0;
	if (cfi->slow_ns > MAX_SLOW_NS)
		cfi->table = NULL;
	return is_found ? frame : NULL;
}
