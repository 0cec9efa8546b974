/* What an off-cpu sample says about its part of a wait, and the time that any sample covers. */
#pragma once

#include "base/buffer.h"
#include "model/sample.h"

#define STATE_FIELD "state"

/* Returns NULL for a sample that is no wait, or that does not say. */
const char *wait_state(const struct sample *sample);

/* Whether the thread needed waking. In the other states it lacks only a CPU. */
bool wait_is_sleep(const struct sample *sample);

/*
 * The nanoseconds that a call or a wait took, and 0 for other samples. Where waits are sampled, the
 * period is a weight and not this. For calls that the kernel added up, it is their mean.
 */
u64 sample_length(const struct sample *sample);

static inline u64 sample_end(const struct sample *sample)
{
	return sample->ended ? MIN(sample->ended, sample->time) : sample->time;
}

static inline u64 sample_start(const struct sample *sample)
{
	u64 end = sample_end(sample);

	return event_has_lengths(sample->event) ? end - MIN(sample_length(sample), end) : end;
}

static inline bool waker_is_interrupt(const struct waker *waker)
{
	return !waker->tid && streq(waker->comm, INTERRUPT_COMM);
}

/* "mariadbd-840", or the name alone where there is no id. */
void spell_waker(struct buffer *out, const struct waker *waker);

/* "query_cache+0x98", or "0x55d0c8a0 in [heap]" for a lock that is in no variable. */
void spell_lock(struct buffer *out, const struct datum *lock);

/* Whether the lock goes by an address that means something else in another process. */
bool lock_is_private(const struct datum *lock);
