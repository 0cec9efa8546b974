/* Says what is at a data address: its region, its global variable and its NUMA node. */
#pragma once

#include "base/buffer.h"
#include "bpf/records.h"
#include "symbol/code.h"

#define NODE_CACHE_SIZE 256

/* The text of the latest region, which the next sample usually shares. */
struct region_label {
	struct buffer text;
	struct mapping of;
};

/* Zeroed, it is ready. */
struct regions {
	struct page_node {
		u64 page, time;
		u32 pid;
		int node;
	} nodes[NODE_CACHE_SIZE];
	struct region_label labels[2];
};

void regions_deinit(struct regions *regions);

/*
 * `slot` is 0 or 1, so that a sample can hold two results. They are valid until the next call with
 * the same slot.
 */
struct datum regions_describe(struct regions *regions, struct code_reader *reader, u64 address,
			      const struct sample_payload *payload, int slot);
