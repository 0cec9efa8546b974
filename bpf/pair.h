/* Pairs a call's end with its start, for functions and for system calls. */
#pragma once

#include "values.h"

/* A call is told by its frame, so recursion, longjmp and fibers need no stack of our own. */
struct call_key {
	__u64 owner, frame;
};

/* Followed by a struct saved_strings, if any event saves its strings. */
struct open_call {
	__u64 began; /* 0 once it has ended. The next call there takes the entry over */
	__u64 ip, return_address;
	__u64 frame, function; /* of an allocation, whose key has only its thread */
	__u32 event;
	__s32 resumes; /* not 0 if what looks like its next start is the same call going on */
	__u64 values[CALL_VALUES];
};

/* Calls that never end, as through longjmp, give way to new ones. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_OPEN_CALLS);
	__uint(key_size, sizeof(struct call_key));
	__uint(value_size, sizeof(struct open_call)); /* the loader adds room for strings */
} open_calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct call_counts);
} call_counts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_LENGTH_BUCKETS);
	__type(key, struct length_bucket);
	__type(value, struct length_totals);
} lengths SEC(".maps");

static __u64 no_call[(sizeof(struct open_call) + sizeof(struct saved_strings) +
		      (__u64)MAX_STRINGS * SAVED_STRING) /
		     sizeof(__u64)];

/* A probe's program can be preempted, so even a CPU's own counts are added to atomically. */
#define count_call(event, what)                                                                 \
	({                                                                                      \
		struct call_counts *own = bpf_map_lookup_elem(&call_counts, &(__u32){ event }); \
		if (own)                                                                        \
			__sync_fetch_and_add(&own->what, 1);                                    \
	})

/* Where a call comes back to, and the stack pointer that it then has. */
struct way_back {
	__u64 ip, sp;
};

static __always_inline struct way_back way_back_from(const __u64 *registers, enum probe_role role)
{
	struct way_back way = { .ip = registers[WORD_IP], .sp = registers[WORD_SP] };

	/* Or the compiler may choose between two places in the context, which the verifier refuses.
	 */
	barrier_var(way.ip);
	if (role == PROBE_RETURN_SITE || role == PROBE_RETURNED)
		return way;
#ifdef __TARGET_ARCH_x86
	bpf_probe_read_user(&way.ip, sizeof(way.ip), (void *)way.sp);
	way.sp += sizeof(way.ip);
#else
	way.ip = registers[WORD_LINK];
#endif
	return way;
}

static __always_inline struct open_call *call_at(const struct call_key *key)
{
	return bpf_map_lookup_elem(&open_calls, key);
}

static __always_inline struct saved_strings *strings_of(struct open_call *call)
{
	return (void *)(call + 1);
}

/* `old` is what call_at() gave. Returns the entry to fill in and pass to start_call(), or NULL. */
static __always_inline struct open_call *open_call(const struct call_key *key,
						   struct open_call *old, __u32 event)
{
	struct open_call *call = old;

	count_call(event, begun);
	if (!call && !bpf_map_update_elem(&open_calls, key, no_call, BPF_ANY))
		call = call_at(key);
	if (call) {
		call->event = event;
		call->resumes = 0;
		call->values[RESULT_VALUE] = call->values[RESULT_VALUE + 1] = 0;
	}
	return call;
}

/* A function may free or change its strings. One that is not yet in memory is tried again later. */
static __always_inline void save_strings(struct open_call *call)
{
	const struct event_state *state = event_state(call->event);
	struct saved_strings *saved = strings_of(call);
	__u64 values[VALUE_ROOM] = {};

	__builtin_memcpy(values, call->values, sizeof(call->values));
	for (__u32 i = 0; i < MAX_STRINGS && i < settings.saved_strings; i++) {
		char *slot = saved->slots[i];
		long length = 0;

		if (state->flags & SAVES_STRINGS && i < state->string_count &&
		    state->string_values[i] < RESULT_VALUE)
			length = read_string(slot, SAVED_STRING, values, state, i);
		saved->readable[i] = length > 0;
		if (length == SAVED_STRING)
			slot[SAVED_STRING - 2] = slot[SAVED_STRING - 3] = slot[SAVED_STRING - 4] =
				'.';
	}
}

/* The clock is read last, so that the call's length has as little of our own work as it can. */
static __always_inline void start_call(struct open_call *call)
{
	if (settings.saved_strings)
		save_strings(call);
	call->began = bpf_ktime_get_ns();
}

/* Returns false if the table is full. Global, so that the verifier follows its branches once. */
__noinline int add_length(__u32 event, __u64 length)
{
	if (!settings.adds_up_lengths)
		return false;

	struct length_bucket bucket = { .least = length & ~(all_bits_below(length) >> LENGTH_BITS),
					.event = event,
					.cpu = bpf_get_smp_processor_id() };
	struct length_totals *totals = bpf_map_lookup_elem(&lengths, &bucket);

	if (!totals) {
		bpf_map_update_elem(&lengths, &bucket, &(struct length_totals){}, BPF_NOEXIST);
		totals = bpf_map_lookup_elem(&lengths, &bucket);
	}
	if (!totals)
		return false;
	__sync_fetch_and_add(&totals->count, 1);
	__sync_fetch_and_add(&totals->sum, length);
	if (length > totals->longest)
		totals->longest = length;
	return true;
}

/* The call has its result, and the draft its time. */
static __always_inline void end_call(struct draft *draft, struct open_call *call)
{
	struct where_input input = { .period = draft->time - call->began };

	draft->event = call->event;
	draft->period = input.period;
	draft->ip = call->ip;
	call->began = 0;
	count_call(draft->event, ended);
	if (settings.has_where)
		__builtin_memcpy(input.words, call->values, sizeof(call->values));
	if (passes_where(draft->event, &input) &&
	    !(settings.adds_up_lengths && add_length(draft->event, draft->period)))
		emit_values(draft, call->values, CALL_VALUES, strings_of(call), NULL);
}
