#include "memory/source.h"

#include <linux/perf_event.h>

#define IBS_L1_TLB_MISS (1 << 2)
#define IBS_L2_TLB_MISS (1 << 3)
#define IBS_L1_MISS (1 << 7)
#define IBS_LOCKED (1 << 15)

/* Newer kernels number the levels. The numbers are those of PERF_MEM_LVLNUM_*. */
static const char *numbered_level(union perf_mem_data_src source)
{
	static const char *const local[16] = { [1] = "L1",
					       [2] = "L2",
					       [3] = "L3",
					       [4] = "L4",
					       [5] = "L2 miss buffer",
					       [6] = "memory-side cache",
					       [8] = "uncached",
					       [9] = "CXL",
					       [10] = "I/O",
					       [11] = "cache",
					       [12] = "fill buffer",
					       [13] = "RAM",
					       [14] = "PMEM" };
	static const char *const remote[16] = {
		[2] = "remote cache", [3] = "remote cache", [4] = "remote cache",
		[9] = "remote CXL",   [10] = "remote I/O",  [11] = "remote cache",
		[13] = "remote RAM",  [14] = "remote PMEM"
	};

	return (source.mem_remote ? remote : local)[source.mem_lvl_num];
}

/* Older ones set a bit. */
static const char *flagged_level(u64 flags)
{
	static const struct {
		u64 flags;
		const char *name;
	} levels[] = {
		{ PERF_MEM_LVL_L1, "L1" },
		{ PERF_MEM_LVL_LFB, "fill buffer" },
		{ PERF_MEM_LVL_L2, "L2" },
		{ PERF_MEM_LVL_L3, "L3" },
		{ PERF_MEM_LVL_LOC_RAM, "RAM" },
		{ PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2, "remote RAM" },
		{ PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2, "remote cache" },
		{ PERF_MEM_LVL_IO, "I/O" },
		{ PERF_MEM_LVL_UNC, "uncached" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(levels); i++) {
		if (flags & levels[i].flags)
			return levels[i].name;
	}
	return NULL;
}

static const char *level_of(union perf_mem_data_src source)
{
	/* Of a miss, the hardware says only which cache did not have the data. */
	if (source.mem_lvl & PERF_MEM_LVL_MISS && !(source.mem_lvl & PERF_MEM_LVL_HIT)) {
		if (source.mem_lvl & PERF_MEM_LVL_L3 || source.mem_lvl_num == PERF_MEM_LVLNUM_L3)
			return "L3 miss";
		return source.mem_lvl & PERF_MEM_LVL_L1 ? "L1 miss" : NULL;
	}
	return numbered_level(source) ?: flagged_level(source.mem_lvl);
}

static const char *tlb_of(u64 flags)
{
	return flags & PERF_MEM_TLB_MISS ? "miss" : flags & PERF_MEM_TLB_HIT ? "hit" : NULL;
}

static const char *snoop_of(union perf_mem_data_src source)
{
	if (source.mem_snoop & PERF_MEM_SNOOP_HITM)
		return "hitm";
	if (source.mem_snoopx & PERF_MEM_SNOOPX_FWD)
		return "forward";
	if (source.mem_snoop & PERF_MEM_SNOOP_HIT)
		return "hit";
	if (source.mem_snoop & PERF_MEM_SNOOP_MISS)
		return "miss";
	return source.mem_snoop & PERF_MEM_SNOOP_NONE ? "none" : NULL;
}

struct memory_access source_decode(enum memory_source kind, const struct sample_payload *payload)
{
	union perf_mem_data_src source = { payload->data_source };
	struct memory_access access = {
		.source = kind,
		.op = source.mem_op & PERF_MEM_OP_LOAD	? MEMORY_OP_LOAD :
		      source.mem_op & PERF_MEM_OP_STORE ? MEMORY_OP_STORE :
							  MEMORY_OP_NONE,
		.level = level_of(source),
		.tlb = tlb_of(source.mem_dtlb),
		.snoop = snoop_of(source),
		.locked = source.mem_lock & PERF_MEM_LOCK_LOCKED,
	};
	u64 raw = payload->ibs_data3;

	/*
	 * A store's weight is no latency on most CPUs, and some put other figures in the upper
	 * half.
	 */
	if (access.op == MEMORY_OP_LOAD)
		access.latency = (u32)payload->latency;
	if (raw && access.op) {
		access.level = raw & IBS_L1_MISS ? "L1 miss" : "L1";
		access.tlb = raw & IBS_L1_TLB_MISS && raw & IBS_L2_TLB_MISS ? "miss" : "hit";
		access.locked = raw & IBS_LOCKED;
	}
	return access;
}
