/*
 * A clock with one fixed period falls into step with periodic work, and with any thread that
 * sleeps: timer slack lets the sampling interrupt end the sleep, which ties the two together. So a
 * rate is spread over several slow clocks with unrelated periods, whose ticks together come almost
 * at random.
 *
 * The kernel starts each clock with a whole period, so slow ones would miss a run's first moments.
 * An ordinary clock, the starter, stands in until they have drifted apart.
 */
#pragma once

#include "event/event.h"

#define SPREAD_CLOCKS 8

/* An explicit period stays exact. */
static inline bool clocks_are_spread(const struct event *event)
{
	return event->kind == &clock_kind && event->frequency;
}

/* The nanoseconds that one sample of a clock event stands for. */
static inline u64 clocks_period(const struct event *event)
{
	return event->frequency ? NS_PER_SEC / event->frequency : event->period;
}

/* Draws new periods, whose rates add up to the event's. */
void clocks_draw_periods(const struct event *event, u64 periods[SPREAD_CLOCKS]);
