/* cpu-clock and task-clock, and the timer behind memory samples. */
#include "event/clock.h"

#include <sys/random.h>

#include "event/names.h"

#define TICKS_TO_DRIFT_APART 4

/* How long after the start the spread clocks take over from the starter. */
static u64 clocks_handover(const struct event *event)
{
	return clocks_period(event) * SPREAD_CLOCKS * TICKS_TO_DRIFT_APART;
}

void clocks_draw_periods(const struct event *event, u64 periods[SPREAD_CLOCKS])
{
	u32 random[SPREAD_CLOCKS] = {};
	double shares[SPREAD_CLOCKS], sum = 0;

	if (getrandom(random, sizeof(random), GRND_INSECURE) < 0)
		random[0] = clock_ns(CLOCK_MONOTONIC);
	/* One from each step between 0.5 and 1.5, so that they never bunch. */
	for (int i = 0; i < SPREAD_CLOCKS; i++) {
		shares[i] = 0.5 + (i + random[i] / 0x1p32) / SPREAD_CLOCKS;
		sum += shares[i];
	}
	for (int i = 0; i < SPREAD_CLOCKS; i++)
		periods[i] = (u64)((double)clocks_period(event) * sum / shares[i]);
}

/* Events are per CPU and BPF picks the target's, so the two are the same. */
static const struct builtin clocks[] = { { "cpu-clock" }, { "task-clock" }, {} };

static enum match parse(struct event_list *list, const char *label, const char *name)
{
	if (!builtin_find(clocks, name))
		return MATCH_NOT_MINE;
	event_add_encoding(event_append(list, label, &clock_kind), NULL, PERF_TYPE_SOFTWARE,
			   PERF_COUNT_SW_CPU_CLOCK);
	return MATCH_FOUND;
}

static void for_each(struct event_list *list UNUSED, name_visitor *visit, void *context)
{
	builtin_for_each(clocks, "software", visit, context);
}

static void describe(const struct event *event, u32 index UNUSED, const struct bpf_setup *setup)
{
	if (event->has_address)
		event_want_payload(setup, WANTS_PEEKS, sizeof(struct sample_payload));
	if (clocks_are_spread(event)) {
		setup->state->clock_period = clocks_period(event);
		setup->state->handover = clocks_handover(event);
	}
}

const struct event_kind clock_kind = {
	.parse = parse,
	.for_each = for_each,
	.attachment = ATTACH_ON_EACH_CPU,
	.rate = RATE_PERIODIC,
	.programs = { "on_sample" },
	.describe = describe,
	.unit = UNIT_NS,
};
