/* Applies the tests that the loader has made of --where. */
#pragma once

#include "state.h"

/* A longer path through the tests is left to the loader. */
#define MAX_WHERE_STEPS 16

struct where_test where_tests[MAX_WHERE_TESTS] = {};

/* What the tests can ask about an occurrence. */
struct where_input {
	__u64 period;
	__u64 address;	/* of its payload in the kernel; if that is 0... */
	__u64 words[8]; /* ...the payload is here, which spares a helper's call */
};

/* Returns the next test. */
static __always_inline int apply_where_test(const struct where_input *input, __u32 index)
{
	barrier_var(index);

	const struct where_test *test = &where_tests[index % MAX_WHERE_TESTS];
	__u32 unused_bits = (64 - 8U * test->size) % 64;
	__u64 value = 0;

	if (test->offset == WHERE_PERIOD)
		value = input->period;
	else if (input->address)
		bpf_probe_read_kernel(&value, sizeof(value), (void *)input->address + test->offset);
	else
		value = input->words[test->offset / 8U % 8] >> test->offset % 8U * 8;
	value <<= unused_bits;
	value = test->is_signed ? (__u64)((__s64)value >> unused_bits) : value >> unused_bits;
	return value - test->low <= test->span ? test->on_true : test->on_false;
}

/* These are global, so that the verifier follows their branches once. */
__noinline int take_where_step(const struct where_input *input, __u32 index)
{
	return input && settings.has_where ? apply_where_test(input, index) : WHERE_ACCEPT;
}

__noinline int follow_where_tests(const struct where_input *input, __u32 next)
{
	if (!input || !settings.has_where)
		return true;
	for (int step = 0; step < MAX_WHERE_STEPS && next >= FIRST_WHERE_TEST; step++)
		next = take_where_step(input, next);
	return next != WHERE_REJECT;
}

static __always_inline bool passes_where(__u32 event, const struct where_input *input)
{
	if (!settings.has_where)
		return true;

	__u32 next = event_state(event)->first_test;

	/* The first test often decides, and a call would cost more than it does. */
	if (next >= FIRST_WHERE_TEST)
		next = apply_where_test(input, next);
	return next >= FIRST_WHERE_TEST ? follow_where_tests(input, next) : next != WHERE_REJECT;
}

/* The verifier lets a pointer be taken for a number only through memory. */
static __always_inline __u64 pointer_as_number(const void *pointer)
{
	__u64 number;

	bpf_probe_read_kernel(&number, sizeof(number), &pointer);
	return number;
}
