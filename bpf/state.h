/* The globals that the loader sets and reads, and what every program includes. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "kernel.h"
#include "records.h"

const volatile struct settings settings = {};
struct control control = {};
struct event_state events[MAX_EVENTS] = {};

#define HASH_FACTOR 0x9e3779b97f4a7c15ULL

/* Sets every bit from the highest that is set downwards. */
static __always_inline __u64 all_bits_below(__u64 number)
{
#pragma unroll
	for (int shift = 1; shift < 64; shift *= 2)
		number |= number >> shift;
	return number;
}

static __always_inline struct event_state *event_state(__u32 event)
{
	/* The barrier stops the compiler from dropping a mask that the verifier needs. */
	barrier_var(event);
	return &events[event & (MAX_EVENTS - 1)];
}
