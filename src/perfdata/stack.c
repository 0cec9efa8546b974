#include "perfdata/stack.h"

#include "perfdata/describe.h"

#ifdef __x86_64__
#define PERF_REGISTER_COUNT 24
#define NEEDED_REGISTERS 0x1c0 /* bp, sp and ip */

/* perf's order is ax, bx, cx, dx, si, di, bp, sp, ip, flags, six segments, and r8 to r15. */
static u32 word_of_register(u32 number)
{
	static const u8 words[PERF_REGISTER_COUNT] = { 10, 5,  11, 12, 13, 14, 4,  19,
						       16, 18, 17, 20, 20, 20, 20, 20,
						       9,  8,  7,  6,  3,  2,  1,  0 };

	return words[number];
}
#else
#define PERF_REGISTER_COUNT 33
#define NEEDED_REGISTERS ((u64)0xf << 29) /* fp, lr, sp and pc */

/* x0 to x30, sp and pc, as in struct pt_regs. */
static u32 word_of_register(u32 number)
{
	return number;
}
#endif

struct chain_part {
	const u64 *addresses;
	u32 count;
};

struct chain {
	struct chain_part kernel, user;
	bool is_full, lacks_deferred_part;
};

static bool is_marker(u64 entry)
{
	return entry >= (u64)PERF_CONTEXT_MAX;
}

static void find_deferred_part(struct chain *chain, const struct table *deferred, u64 cookie)
{
	const struct perf_event_header *record = table_get(deferred, cookie);
	struct bytes body = record ? record_body(record) : bytes_of(NULL, 0);

	bytes_u64(&body); /* the cookie */

	u64 count = bytes_u64(&body);

	chain->user.addresses = bytes_skip_words(&body, count);
	chain->user.count = body.failed ? 0 : count;
	chain->lacks_deferred_part = body.failed;
}

static struct chain split_chain(const struct perf_event_attr *attr,
				const struct recorded_sample *sample, const struct table *deferred)
{
	const u64 *entries = sample->chain;
	struct chain chain = {};
	u64 frames = 0;

	for (u64 at = 0, end; at < sample->chain_length; at = end) {
		u64 context = entries[at];

		for (end = ++at; end < sample->chain_length && !is_marker(entries[end]);)
			end++;
		frames += end - at;
		if (context == CONTEXT_USER_DEFERRED && at < end)
			find_deferred_part(&chain, deferred, entries[at]);
		else if (context == (u64)PERF_CONTEXT_USER)
			chain.user = (struct chain_part){ entries + at, end - at };
		else if (context == (u64)PERF_CONTEXT_KERNEL)
			chain.kernel = (struct chain_part){ entries + at, end - at };
	}
	chain.is_full =
		MAX(frames, chain.user.count) >= (attr->sample_max_stack ?: DEFAULT_MAX_STACK);
	return chain;
}

static void use_chain(struct recorded_stack *stack, const struct chain *chain)
{
	stack->registers[WORD_IP] = chain->user.addresses[0];
	stack->raw.is_chain = true;
	stack->raw.returns = chain->user.addresses + 1;
	stack->raw.return_count = chain->user.count - 1;
	stack->raw.user = chain->is_full ? USER_STACK_PARTIAL : USER_STACK_WHOLE;
	stack->raw.end_is_unknown = true;
}

/* Returns why the copy cannot be unwound, or OMISSION_KINDS if it can. */
static enum omission obstacle(const struct recording *recording, const struct recorded_event *event,
			      const struct recorded_sample *sample)
{
	if (!event_is_native(recording, event))
		return OMITTED_FOREIGN_STACKS;
	if (sample->register_abi == PERF_SAMPLE_REGS_ABI_32)
		return OMITTED_NARROW_STACKS;
	if (sample->register_abi != PERF_SAMPLE_REGS_ABI_64 ||
	    (event->attr.sample_regs_user & NEEDED_REGISTERS) != NEEDED_REGISTERS)
		return OMITTED_REGISTERS;
	return OMISSION_KINDS;
}

static void use_copy(struct recorded_stack *stack, u64 mask, const struct recorded_sample *sample)
{
	const u64 *value = sample->registers;

	for (u32 number = 0; number < PERF_REGISTER_COUNT; number++) {
		if (mask >> number & 1)
			stack->registers[word_of_register(number)] = *value++;
	}
	stack->raw.user = USER_STACK_PARTIAL;
	stack->raw.bytes = sample->stack.next;
	stack->raw.base = stack->registers[WORD_SP];
	stack->raw.size = bytes_left(&sample->stack);
}

/* Returns false if the task may have had user frames that the sample does not show. */
static bool add_user_part(struct recorded_stack *stack, struct recording *recording,
			  const struct recorded_event *event, const struct recorded_sample *sample,
			  const struct chain *chain)
{
	const struct perf_event_attr *attr = &event->attr;
	bool has_copy = attr->sample_type & PERF_SAMPLE_STACK_USER &&
			attr->sample_type & PERF_SAMPLE_REGS_USER;

	if (has_copy && sample->registers) {
		enum omission omission = obstacle(recording, event, sample);

		if (omission == OMISSION_KINDS) {
			use_copy(stack, attr->sample_regs_user, sample);
			return true;
		}
		recording->omitted[omission]++;
	}
	if (chain->user.count) {
		use_chain(stack, chain);
		return true;
	}
	recording->omitted[OMITTED_DEFERRED] += chain->lacks_deferred_part;
	/* A kernel thread has no registers of a user, and no chain there. */
	return has_copy ? !sample->registers :
			  !attr->exclude_callchain_user && !chain->lacks_deferred_part;
}

bool stack_build(struct recorded_stack *stack, struct recording *recording,
		 const struct recorded_event *event, const struct recorded_sample *sample,
		 const struct table *deferred)
{
	struct chain chain = split_chain(&event->attr, sample, deferred);
	struct raw_stack *raw = &stack->raw;

	*stack = (struct recorded_stack){ .raw = { .kernel = chain.kernel.addresses,
						   .kernel_depth = chain.kernel.count,
						   .kernel_is_cut = chain.is_full,
						   .registers = stack->registers } };
	if (!chain.kernel.count && is_kernel_address(sample->ip)) {
		raw->kernel = &sample->ip;
		raw->kernel_depth = 1;
		raw->kernel_is_cut = true;
	}
	if (!add_user_part(stack, recording, event, sample, &chain))
		raw->kernel_is_cut = true;
	return raw->user != USER_STACK_NONE || is_kernel_address(sample->ip);
}

bool stack_reaches_start(const struct sample *sample)
{
	static const char *const starts[] = { "__libc_start_call_main", "__libc_start_main",
					      "start_thread", "runtime.goexit",
					      "runtime.goexit.abi0" };

	if (sample->depth < 2)
		return false;

	const struct place *outermost = sample->stack[sample->depth - 1].place;
	const char *callee = sample->stack[sample->depth - 2].place->sym;

	if (outermost->kind != PLACE_USER)
		return false;
	/* A stripped C library has no name for it. */
	if (!outermost->sym)
		return callee && streq(callee, "main") && outermost->dso &&
		       after_prefix(basename(outermost->dso), "libc.so");
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		if (streq(outermost->sym, starts[i]))
			return true;
	}
	return false;
}
