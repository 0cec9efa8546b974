/* USDT probes. libbpf reads each place's note, and has a map of where the arguments are there. */
#pragma once

#include <bpf/bpf_tracing.h>

#include "values.h"

/* Every kernel that we run on has cookies. Asking would cost each run a map and a test program. */
static const _Bool LINUX_HAS_BPF_COOKIE = 1; /* NOLINT(readability-redundant-declaration) */
#undef __kconfig
#define __kconfig /* NOLINT(bugprone-reserved-identifier) */
#undef PT_REGS_IP
#define PT_REGS_IP(registers) 0

struct pt_regs;

#include <bpf/usdt.bpf.h>

/*
 * The payload is a struct values_payload, and then a word with a bit for each value that could not
 * be read. Returns false if the strings need larger slots. `slot_size` must be a constant.
 */
static __always_inline bool emit_usdt(struct draft *draft, const __u64 *values, __u64 unread,
				      __u32 slot_size)
{
	__u32 size = slot_size ? sizeof(struct values_payload) + (__u64)MAX_STRINGS * slot_size :
				 MAX_VALUES * sizeof(__u64);
	struct record *record = record_begin(draft, size + sizeof(unread));

	if (!record)
		return true;

	struct values_payload *payload = (void *)(record + 1);

	__builtin_memcpy(payload->values, values, sizeof(payload->values));
	*(__u64 *)((void *)payload + size) = unread;
	if (slot_size && !fill_strings(payload, draft->event, slot_size, NULL)) {
		bpf_ringbuf_discard(record, draft->submit_flags);
		return false;
	}
	record_submit(draft, record);
	return true;
}

SEC("usdt")
int on_usdt(__u64 *registers)
{
	__u64 values[MAX_VALUES];
	struct draft draft;

	if (!draft_if_target(&draft, registers))
		return 1;

	__u32 event = probe_cookie_event(bpf_usdt_cookie((void *)registers));
	const struct event_state *state = event_state(event);

	/* Mixed with a number that it cannot know, the verifier does not try each set of bits. */
	__u64 unknown = *(const volatile __u64 *)&state->keep_every, unread = unknown;

#pragma unroll
	for (int i = 0; i < MAX_VALUES; i++) {
		__u32 failed = (__u32)bpf_usdt_arg((void *)registers, i, (long *)&values[i]) >> 31;

		unread ^= (__u64)failed << i;
		barrier_var(unread);
	}
	unread ^= unknown;
	unread &= (1U << (state->fixed_size + sizeof(__u64) - 1) / sizeof(__u64) % VALUE_ROOM) - 1;
	if (!draft_for_event(&draft, event, NULL))
		return 1;
	/* Only the loader can compare a null. */
	if (settings.has_where && !unread) {
		const struct where_input input = { .period = draft.period,
						   .address = pointer_as_number(values) };

		if (!passes_where(event, &input))
			return 1;
	}
	draft.ip = registers[WORD_IP];
	draft.kernel_stack = NO_KERNEL_STACK;
	if (!settings.has_strings || !state->string_count)
		emit_usdt(&draft, values, unread, 0);
	else if (!emit_usdt(&draft, values, unread, SHORT_STRING))
		emit_usdt(&draft, values, unread, LONG_STRING);
	return 1;
}
