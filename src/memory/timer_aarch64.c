/* The timer method has no arm64 decoder, and the event parser refuses it there. */
#include "memory/timer.h"

enum timer_verdict timer_blame(struct code_reader *reader UNUSED, u64 ip UNUSED,
			       const struct sample_payload *payload UNUSED,
			       enum memory_op op UNUSED, struct timer_access *access UNUSED)
{
	return TIMER_UNCERTAIN;
}

u64 timer_upcoming_address(const struct timer_access *access UNUSED, const u64 *words UNUSED,
			   u64 thread_pointer UNUSED, enum memory_op op UNUSED)
{
	return 0;
}
