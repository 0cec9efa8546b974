/*
 * Chooses the samples of off-cpu/freq=N/. A part of a wait is kept with a chance in proportion to
 * its length, and weighs its length over that chance, so every sum is unbiased.
 */
#pragma once

#include "state.h"

#define NS_PER_MS 1000000ULL
#define MEMORY_MS 200ULL
#define STRATUM_BITS 12

struct draws {
	__u64 waited, since; /* the short waits that have ended on this CPU of late */
	/*
	 * For each kind of wait, how far it has come towards its next sample, out of 2^32. A kind
	 * is then never more than one sample off, where independent draws would be the root of
	 * their number off.
	 */
	__u32 progress[1 << STRATUM_BITS];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct draws);
} draws SEC(".maps");

/* How much waiting one sample stands for. It must not depend on which were kept. */
static __always_inline __u64 sampling_interval(struct draws *own, __u64 length, __u64 now)
{
	if (!own->since)
		own->since = now - length;

	__u64 span_ms = (now > own->since ? now - own->since : 0) / NS_PER_MS + 1;

	if (span_ms > MEMORY_MS) {
		own->waited = own->waited / span_ms * (MEMORY_MS / 2);
		own->since = now - MEMORY_MS / 2 * NS_PER_MS;
		span_ms = MEMORY_MS / 2;
	}
	own->waited += length;
	return own->waited * 1000 / (span_ms * settings.wait_frequency);
}

/* Stacks of one depth pass for one kind, and the lengths of their waits often tell them apart. */
static __always_inline __u32 stratum_of(__u64 kind, __u64 length)
{
	return (kind * HASH_FACTOR + all_bits_below(length)) * HASH_FACTOR >> (64 - STRATUM_BITS);
}

/* `amount` is below both `interval` and 2^32. The progress starts at random, so nothing is
 * favoured. */
static __always_inline bool passes_next_sample(__u32 *progress, __u64 amount, __u64 interval)
{
	__u64 reached = (*progress ?: bpf_get_prandom_u32()) + (amount << 32) / interval;

	*progress = reached;
	return reached >> 32;
}

/* Returns the scale of a part's weight, or 0 to drop it. Like waits should have one `kind`. */
static __always_inline __u64 draw_part(__u64 length, __u64 kind, __u64 now)
{
	if (!settings.wait_frequency || length >= LONG_WAIT_NS)
		return WHOLE_SCALE;

	struct draws *own = bpf_map_lookup_elem(&draws, &(__u32){ 0 });

	if (!own)
		return WHOLE_SCALE;

	__u64 interval = sampling_interval(own, length, now);

	if (length >= interval)
		return WHOLE_SCALE;

	return passes_next_sample(&own->progress[stratum_of(kind, length)], length, interval) ?
		       interval * WHOLE_SCALE / length :
		       0;
}
