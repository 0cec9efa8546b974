/* What BPF and the loader share about allocations. */
#pragma once

#include <linux/types.h>

/* How a function of an allocator takes its arguments. */
enum allocator_call {
	TAKES_SIZE,	 /* malloc, new */
	TAKES_COUNT,	 /* calloc */
	TAKES_OLD,	 /* realloc */
	TAKES_ALIGNMENT, /* memalign */
	GIVES_THROUGH,	 /* posix_memalign */
	FREES
};

struct allocation_payload {
	/* These are where a struct sample_payload has them. */
	__u64 address, thread_pointer, heap_start;

	__u64 size;
	__u64 made_at; /* tells it from others at that address */
	__u32 owner;   /* the kernel's own id for its process */
	__u32 is_mapping;
};

/* The table of sampled blocks that are still allocated has their `made_at` under this. */
struct block_key {
	__u64 owner, address;
};

#define MAX_LIVE_BLOCKS (1 << 18)

/* One CPU's. */
struct allocation_sampler {
	__u64 epoch, expected, density; /* see bpf/alloc_draw.h */
	/* For the estimate of the probes' cost. */
	__u64 traps, timed_calls, time;
};

/* A probe's function is numbered with its place in the loader's list, and how it is called. */
static inline __u32 allocator_function(__u32 index, enum allocator_call call)
{
	return index * (FREES + 1) + call;
}

static inline enum allocator_call allocator_call_of(__u32 function)
{
	return function % (FREES + 1);
}
