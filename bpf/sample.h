/* Samples from perf events: clocks, counters, faults, watchpoints and hardware memory sampling. */
#pragma once

#include "emit.h"
#include "entry.h"
#include "peek.h"
#include "update.h"

#define IBS_DATA3_LOAD (1 << 0)
#define IBS_DATA3_STORE (1 << 1)
#define IBS_DATA3_ADDRESS_VALID (1 << 17)

struct sample_context {
	__u64 registers[REGISTER_WORDS];
	__u64 period;
	__u64 address;
};

struct memory_sample {
	__u64 address, data_source, latency, ibs_data3;
};

struct ibs_registers {
	__u64 control, ip, data, data2, data3, address;
};

static __always_inline void read_raw_ibs(struct memory_sample *memory,
					 struct perf_sample_data *data)
{
	struct ibs_registers ibs;

	/* A 4-byte capability word comes first. */
	bpf_probe_read_kernel(&ibs, sizeof(ibs),
			      BPF_CORE_READ(data, raw, frag.data) + sizeof(__u32));
	memory->ibs_data3 = ibs.data3;
	memory->address = ibs.data3 & IBS_DATA3_ADDRESS_VALID ? ibs.address : 0;
	memory->latency = ibs.data3 >> 32 & 0xffff;
	memory->data_source = (ibs.data3 & IBS_DATA3_LOAD ? PERF_MEM_OP_LOAD : 0) |
			      (ibs.data3 & IBS_DATA3_STORE ? PERF_MEM_OP_STORE : 0);
}

/* Direct loads from the context are rewritten by the kernel, so `data` takes a probe read. */
static __always_inline void read_memory_sample(struct memory_sample *memory,
					       struct sample_context *context, __u32 flags)
{
	struct perf_sample_data *data =
		BPF_CORE_READ((struct bpf_perf_event_data_kern *)context, data);
	__u64 valid = ~0ULL;

	if (bpf_core_field_exists(data->sample_flags)) {
		valid = BPF_CORE_READ(data, sample_flags);
	} else if (flags & IS_IBS) {
		read_raw_ibs(memory, data);
		return;
	}
	if (valid & PERF_SAMPLE_ADDR)
		memory->address = context->address;
	if (valid & PERF_SAMPLE_DATA_SRC)
		memory->data_source = BPF_CORE_READ(data, data_src.val);
	if (valid & PERF_SAMPLE_WEIGHT)
		memory->latency = BPF_CORE_READ(data, weight.full);
}

/* Global, so that the verifier follows its branches once. */
__noinline int updates_memory(__u64 ip)
{
	__u64 code;

	if (!settings.hardware_memory)
		return 0;
	if (is_kernel_address(ip) ? bpf_probe_read_kernel(&code, sizeof(code), (void *)ip) :
				    bpf_probe_read_user(&code, sizeof(code), (void *)ip))
		return 0;
	return instruction_updates_memory(code);
}

/* IBS cannot select loads or stores in hardware. Each returns NO_EVENT if the op is not wanted. */
static __always_inline __u32 ibs_load_event(__u64 cookie, const struct memory_sample *memory)
{
	__u32 event = cookie & NO_EVENT;

	if (event == NO_EVENT || !(memory->data_source & PERF_MEM_OP_LOAD) ||
	    memory->latency < event_state(event)->min_latency)
		return NO_EVENT;
	return event;
}

static __always_inline __u32 ibs_store_event(__u64 cookie, const struct memory_sample *memory,
					     __u64 ip)
{
	__u32 event = cookie >> 16 & NO_EVENT;

	if (event == NO_EVENT || memory->data_source & PERF_MEM_OP_STORE)
		return event;
	return memory->data_source & PERF_MEM_OP_LOAD && updates_memory(ip) ? event : NO_EVENT;
}

/*
 * Recent verifiers take their time over every instruction, even one that the settings turn off. So
 * the commonest runs have programs of their own, which leave out what they do not need.
 */
enum sample_variant {
	PLAIN_SAMPLE, /* clocks and software events */
	STACK_SAMPLE, /* the same, with stacks */
	ANY_SAMPLE
};

static __always_inline __u32 payload_size(enum sample_variant variant)
{
	if (variant == ANY_SAMPLE && settings.types)
		return sizeof(struct sample_payload) + FIRST_WORDS * sizeof(__u64);
	return settings.sample_payload_size;
}

static __always_inline void fill_sample_payload(struct sample_payload *payload,
						const struct draft *draft,
						const struct memory_sample *memory,
						enum sample_variant variant)
{
	__u32 size = payload_size(variant);

	if (size >= offsetof(struct sample_payload, data_source)) {
		payload->address = memory->address;
		payload->thread_pointer = thread_pointer(draft->task);
		payload->heap_start = draft->task->mm->start_brk;
	}
	if (variant != ANY_SAMPLE)
		return;
	if (size >= offsetof(struct sample_payload, registers)) {
		payload->data_source = memory->data_source;
		payload->latency = memory->latency;
		payload->ibs_data3 = memory->ibs_data3;
	}
	if (size >= offsetof(struct sample_payload, peeks))
		bpf_probe_read_kernel(payload->registers, sizeof(payload->registers),
				      user_registers(draft->task));
	if (size < sizeof(*payload))
		return;

	__u32 flags = event_state(draft->event)->flags;
	bool is_in_user = !is_kernel_address(draft->ip);

	if (is_in_user && flags & WANTS_PEEKS)
		peek_at_recent_loads(payload);
	else if (settings.types)
		__builtin_memset(payload->peeks, 0, sizeof(payload->peeks));
	if (settings.types && is_in_user && flags & (WANTS_PEEKS | WANTS_DATA_SOURCE))
		peek_at_objects(payload);
}

/* Returns false if the tick is from a clock whose turn it is not. */
static __always_inline bool weigh_spread_tick(struct draft *draft, __u64 cookie)
{
	const struct event_state *state = event_state(cookie);
	__u64 wanted = bpf_ktime_get_ns() < control.started_at + state->handover ? COOKIE_STARTER :
										   COOKIE_SPREAD;

	draft->period = state->clock_period;
	return cookie & wanted;
}

/* The registers are those of the task's previous entry, so its stack would be wrong. */
static __always_inline void disown_user_stack(const struct draft *draft, struct record *record)
{
	struct stack_capture *stack =
		(void *)(record + 1) + payload_size(ANY_SAMPLE) + statement_room(draft);

	stack->registers[WORD_IP] = 0;
	stack->user_bytes = 0;
	stack->user_stack = USER_STACK_BROKEN;
}

static __always_inline bool interrupted_entry(struct sample_context *context,
					      struct task_struct *task)
{
#ifdef __TARGET_ARCH_x86
	__u64 saved_at = pointer_as_number(user_registers(task));

	return has_user_context(task) && entry_is_unfinished(context->registers[WORD_IP],
							     context->registers[WORD_SP], saved_at);
#else
	return false;
#endif
}

static __always_inline void emit_sample(struct draft *draft, __u32 event,
					const struct memory_sample *memory,
					enum sample_variant variant)
{
	struct where_input input = {};

	/* A watchpoint's fields are registers. */
	if (variant == ANY_SAMPLE && settings.has_where &&
	    settings.sample_payload_size >= offsetof(struct sample_payload, peeks))
		input.address = pointer_as_number(user_registers(draft->task)) -
				offsetof(struct sample_payload, registers);
	if (!draft_for_event(draft, event, variant == ANY_SAMPLE ? &input : NULL))
		return;
	draft->without_stack = variant == PLAIN_SAMPLE;

	struct record *record = record_begin(draft, payload_size(variant));

	if (!record)
		return;
	fill_sample_payload((void *)(record + 1), draft, memory, variant);
	if (variant == ANY_SAMPLE && samples_have_stacks() && settings.has_hardware &&
	    event_state(event)->flags & FROM_NMI && interrupted_entry(draft->context, draft->task))
		disown_user_stack(draft, record);
	record_submit(draft, record);
}

/* Returns 0, which keeps the sample out of the perf buffer. */
static __always_inline int take_sample(struct sample_context *context, enum sample_variant variant)
{
	bool has_hardware_memory = variant == ANY_SAMPLE && settings.hardware_memory;
	struct memory_sample memory = {};
	struct draft draft;

	if (settings.counts_ticks) {
		__u64 cookie = bpf_get_attach_cookie(context);

		if (!(cookie & COOKIE_SPLIT) && event_state(cookie)->flags & COUNTS_TICKS)
			__sync_fetch_and_add(&event_state(cookie)->ticks, 1);
	}
	if (!draft_if_target(&draft, context))
		return 0;

	__u64 cookie = bpf_get_attach_cookie(context);
	bool is_split = cookie & COOKIE_SPLIT;
	__u32 event = cookie,
	      flags = is_split ? IS_IBS | WANTS_DATA_SOURCE : event_state(event)->flags;

	if (has_hardware_memory && flags & WANTS_DATA_SOURCE)
		read_memory_sample(&memory, context, flags);
	else if (flags & WANTS_ADDRESS)
		memory.address = context->address;
	draft.ip = context->registers[WORD_IP];
	draft.period = context->period;
	/* Else the compiler may reach it through a moved context, which the verifier refuses. */
	barrier_var(draft.period);
	if (cookie & (COOKIE_STARTER | COOKIE_SPREAD) && !weigh_spread_tick(&draft, cookie))
		return 0;
	draft.kernel_stack = is_kernel_address(draft.ip) ? KERNEL_STACK_HERE : NO_KERNEL_STACK;

	__u32 store_event = NO_EVENT;

	if (has_hardware_memory && is_split) {
		event = ibs_load_event(cookie, &memory);
		store_event = ibs_store_event(cookie, &memory, draft.ip);
	}
	/* An op that loads and stores is a sample of each event. A loop keeps the program small. */
#pragma nounroll
	for (int round = 0; round <= has_hardware_memory; round++) {
		if (event != NO_EVENT)
			emit_sample(&draft, event, &memory, variant);
		event = store_event;
		memory.data_source = (memory.data_source & ~PERF_MEM_OP_LOAD) | PERF_MEM_OP_STORE;
	}
	return 0;
}

SEC("perf_event")
int on_plain_sample(struct sample_context *context)
{
	return take_sample(context, PLAIN_SAMPLE);
}

SEC("perf_event")
int on_stack_sample(struct sample_context *context)
{
	return take_sample(context, STACK_SAMPLE);
}

SEC("perf_event")
int on_sample(struct sample_context *context)
{
	return take_sample(context, ANY_SAMPLE);
}

/* The loader runs this once, before it opens any memory event. */
SEC("raw_tp")
int describe_sample_data(void)
{
	control.decodes_ibs = bpf_core_field_exists(((struct perf_sample_data *)0)->sample_flags);
	return 0;
}
