#include "event/clocks.h"

#include <sys/random.h>

#define TICKS_TO_DRIFT_APART 4

u64 clocks_handover(const struct event *event)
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
