/* From a sample's call chain, or its registers and its copy of the stack, to a raw stack. */
#pragma once

#include "perfdata/sample.h"

struct recorded_stack {
	struct raw_stack raw;
	u64 registers[REGISTER_WORDS];
};

static inline bool event_has_stacks(const struct recorded_event *event)
{
	return event->attr.sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER);
}

/*
 * `deferred` has the records, by their cookies, that hold the user parts of earlier samples'
 * chains. Returns false if the sample has no stack at all. The result points into the records.
 */
bool stack_build(struct recorded_stack *stack, struct recording *recording,
		 const struct recorded_event *event, const struct recorded_sample *sample,
		 const struct table *deferred);

/*
 * The kernel does not say why it stopped following frame pointers. This tells whether such a chain
 * has reached the C library's call of main() or of a thread's function, beyond which it keeps none.
 */
bool stack_reaches_start(const struct sample *sample);
