/* Classic tracepoints. Returning 0 would hide a hit from every other user of perf events. */
#pragma once

#include "emit.h"

#define MIN_TRACE_PAYLOAD 128
#define MAX_TRACE_PAYLOAD 8192

/* The kernel does not pass the record's length, so find the end of its last dynamic field. */
__noinline int traced_length(__u64 address, __u32 event)
{
	const struct event_state *state = event_state(event);
	__u64 length = state->fixed_size;

	for (__u32 i = 0; i < state->dynamic_count && i < MAX_DYNAMIC_FIELDS; i++) {
		__u32 offset = state->dynamic_offsets[i], location;

		bpf_probe_read_kernel(&location, sizeof(location), (void *)address + offset);

		__u64 base = (state->relative_mask >> i & 1) * (offset + sizeof(location));
		__u64 end = base + (location & 0xffff) + (location >> 16);

		/* The larger of the two, without a branch that would double the verifier's work. */
		__s64 longer = (__s64)(length - end);

		barrier_var(longer);
		length -= longer & longer >> 63;
	}
	return (int)length;
}

SEC("tracepoint")
int on_tracepoint(void *context)
{
	struct draft draft;
	__u64 *registers, ip;

	if (!draft_if_target(&draft, context))
		return 1;

	/* A global function takes no pointer of unknown size, so pass it as a number. */
	__u64 address = pointer_as_number(context);

	if (!draft_for_event(&draft, bpf_get_attach_cookie(context),
			     &(struct where_input){ .address = address }))
		return 1;

	/* The record's first word has been replaced with a pointer to the caller's registers. */
	bpf_probe_read_kernel(&registers, sizeof(registers), context);
	/* Not into the draft: the compiler could then not drop the helpers that 5.15 lacks. */
	bpf_probe_read_kernel(&ip, sizeof(ip), &registers[WORD_IP]);
	draft.ip = ip;
	draft.kernel_stack = KERNEL_STACK_HERE;

	__u64 length = (__u32)traced_length(address, draft.event);
	__u32 room = MIN_TRACE_PAYLOAD;

	while (room < MAX_TRACE_PAYLOAD && room < length)
		room *= 8;

	struct record *record = record_begin(&draft, room);

	if (record) {
		barrier_var(length);
		bpf_probe_read_kernel(record + 1, length < room ? length : room, (void *)address);
		record_submit(&draft, record);
	}
	return 1;
}
