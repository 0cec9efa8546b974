/* Takes apart a sample record, and the identity that the kernel appends to other records. */
#pragma once

#include "perfdata/recording.h"

/* What the event did not record is 0, or all ones for a pid, a tid and a CPU. */
struct recorded_sample {
	u64 ip, time, address, period, weight, data_source, cgroup_id;
	u32 pid, tid, cpu;
	struct bytes counts; /* with PERF_SAMPLE_READ: from the first value on */
	u64 count_count;
	const u64 *chain;
	u64 chain_length;
	struct bytes raw, stack;
	bool has_branches, has_unknown_registers;
	u64 register_abi;
	const u64 *registers; /* those in the event's `sample_regs_user`; NULL in a kernel thread */
};

/* The record must be aligned. Returns false if it is too short for what its event records. */
bool sample_parse(struct recorded_sample *sample, const struct perf_event_attr *attr,
		  const struct perf_event_header *record);

/* Newer versions of perf put a wait of `--off-cpu` in the raw data. Returns false if that is short.
 */
bool sample_unpack_off_cpu(struct recorded_sample *sample);

/* Takes the next of `counts`. The id is 0 if the event does not record it. */
u64 sample_next_count(struct bytes *counts, const struct perf_event_attr *attr, u64 *id);

/* Returns NULL if the record has an id that no event has. There must be at least one event. */
struct recorded_event *record_event(const struct recording *recording,
				    const struct perf_event_header *record);

/* Returns 0 if the record has no time. */
u64 record_time(const struct perf_event_attr *attr, const struct perf_event_header *record);
