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

static __always_inline struct event_state *event_state(__u32 event)
{
	/* The barrier stops the compiler from dropping a mask that the verifier needs. */
	barrier_var(event);
	return &events[event & (MAX_EVENTS - 1)];
}
