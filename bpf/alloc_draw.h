/*
 * Chooses the allocations to sample. Each kind, by its caller, depth and size, has an interval in
 * bytes of its own, so that a rare, small kind is sampled as closely as one that is a thousand
 * times larger. A block is kept with the chance of its size over the interval, and then weighs the
 * interval.
 */
#pragma once

#include "draw.h"

#define EPOCH_SHIFT 29 /* about half a second */
#define SAMPLES_PER_EPOCH 2048ULL
#define ALWAYS_KEPT_BYTES (1 << 20)
/* A kind's interval is its recent bytes over the density, which is in units of 1/ONE. */
#define ONE 1024ULL
#define MOST_DENSITY (4096 * ONE)
/* The rate halves each time this many more sampled blocks are live, which bounds their number. */
#define HALVING_SHIFT 14

struct allocation_kind {
	__u64 bytes;
	__u32 epoch, progress;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1 << STRATUM_BITS);
	__type(key, __u32);
	__type(value, struct allocation_kind);
} allocation_kinds SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct allocation_sampler);
} allocation_samplers SEC(".maps");

static __always_inline struct allocation_sampler *own_sampler(void)
{
	return bpf_map_lookup_elem(&allocation_samplers, &(__u32){ 0 });
}

/* It goes by the samples that were expected, and not by those drawn, which keeps sums unbiased. */
static __always_inline void steer_density(struct allocation_sampler *own, __u32 epoch)
{
	__u64 budget = SAMPLES_PER_EPOCH * ONE >> (control.live_blocks >> HALVING_SHIFT) % 32;

	if (!own->density)
		own->density = MOST_DENSITY;
	if (own->expected > budget) {
		own->density = own->density / 4 + 1;
		own->expected = budget / 2;
	} else if (epoch != own->epoch) {
		if (own->expected < budget / 2 && own->density < MOST_DENSITY)
			own->density *= 2;
		own->expected = 0;
	}
	own->epoch = epoch;
}

/* Returns whether to keep it, and then gives its weight. Global, so that it is verified once. */
__noinline int draw_allocation(__u64 size, __u64 origin, __u64 now, __u64 *weight)
{
	if (!settings.samples_allocations || !weight || !size)
		return false;

	struct allocation_kind *kind =
		bpf_map_lookup_elem(&allocation_kinds, &(__u32){ stratum_of(origin, size) });
	struct allocation_sampler *own = own_sampler();
	__u64 interval = settings.allocation_interval;
	__u32 epoch = now >> EPOCH_SHIFT;

	if (!kind || !own)
		return false;
	if (!interval && size < ALWAYS_KEPT_BYTES) {
		steer_density(own, epoch);
		kind->bytes = epoch - kind->epoch < 64 ? kind->bytes >> (epoch - kind->epoch) : 0;
		kind->bytes += size;
		kind->epoch = epoch;
		interval = kind->bytes * ONE / own->density;
		own->expected += size < interval ? size * ONE / interval : ONE;
	}
	*weight = size < interval ? interval : size;
	return size >= interval || passes_next_sample(&kind->progress, size, interval);
}
