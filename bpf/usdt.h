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

/* The payload ends with a word that has a bit for each value that could not be read. */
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
	emit_values(&draft, values, MAX_VALUES, NULL, &unread);
	return 1;
}
