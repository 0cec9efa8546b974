#include "session/audit.h"

#include <math.h>

#include "event/clock.h"
#include "proc/cputime.h"

#define FIRST_READING_NS (100 * NS_PER_MS)
/* A reading that is this share of the run late would count time after its end. */
#define MOST_LATENESS 0.02
#define STANDARD_DEVIATIONS 4
/* For the clocks' own steadiness, and for the kernel's figure, which can be a tick behind. */
#define RELATIVE_SLACK 0.05
#define ABSOLUTE_SLACK_NS (20 * NS_PER_MS)

static bool covers_cpu_time(const struct event *event)
{
	const struct perf_event_attr *attr = &event->encodings[0].attr;

	return event->kind == &clock_kind && !attr->exclude_user && !attr->exclude_kernel;
}

void audit_init(struct audit *audit, const struct run *run)
{
	size_t count = run->events.events.count;

	*audit = (struct audit){ .run = run,
				 .ticks = xcalloc(count, sizeof(u64)),
				 .ticks_at_last = xcalloc(count, sizeof(u64)),
				 .next_reading = UINT64_MAX };
	array_for_each(event, &run->events.events) {
		if (covers_cpu_time(event))
			audit->next_reading = 0;
	}
}

void audit_deinit(struct audit *audit)
{
	free(audit->ticks);
	free(audit->ticks_at_last);
}

void audit_read(struct audit *audit, bool is_last)
{
	const struct capture *capture = &audit->run->capture;
	struct audit_reading reading = { .time = run_now(audit->run) };
	u64 age = reading.time - capture_start_time(capture), end = capture_end_time(capture);

	if (audit->next_reading == UINT64_MAX ||
	    (!is_last && (reading.time < audit->next_reading || audit->pending.time)))
		return;
	if (reading.time > end && (double)(reading.time - end) > MOST_LATENESS * (double)age)
		return;
	if (!cputime_of_target(&audit->run->target, &reading.cpu_time)) {
		audit->next_reading = UINT64_MAX;
		return;
	}
	/* Ever more seldom, as a reading costs something for each thread or process. */
	audit->next_reading = reading.time + MAX(FIRST_READING_NS, age / 2);
	*(audit->first.time ? &audit->pending : &audit->first) = reading;
}

void audit_reach(struct audit *audit, u64 time)
{
	if (!audit->pending.time || time < audit->pending.time)
		return;
	audit->last = audit->pending;
	audit->pending.time = 0;
	memcpy(audit->ticks_at_last, audit->ticks, audit->run->events.events.count * sizeof(u64));
}

bool audit_judge(const struct audit *audit, u32 index, u64 skipped, struct audit_finding *finding)
{
	const struct event *event = &audit->run->events.events.items[index];

	if (!audit->last.time || !covers_cpu_time(event) ||
	    capture_is_filtered(&audit->run->capture, index) ||
	    (s64)(audit->last.cpu_time - audit->first.cpu_time) < 0)
		return false;

	u64 period = clocks_period(event);

	*finding = (struct audit_finding){ .duration = audit->last.time - audit->first.time,
					   .cpu_time = audit->last.cpu_time - audit->first.cpu_time,
					   .sampled = audit->ticks_at_last[index] * period };

	double truth = (double)finding->cpu_time, sampled = (double)finding->sampled;
	double chance = STANDARD_DEVIATIONS *
				sqrt((MAX(truth, sampled) + (double)period) * (double)period) +
			RELATIVE_SLACK * truth + ABSOLUTE_SLACK_NS;

	finding->differs =
		sampled + (double)(skipped * period) < truth - chance ||
		(sampled > truth + chance && !cputime_may_fall_short(&audit->run->target));
	return true;
}
