/* A run that counts. */
#pragma once

#include "capture/counters.h"
#include "session/run.h"

struct counter {
	struct run run;
	struct counters counters;
	bool by_thread;
	struct table threads;
	struct count *reported; /* the totals at the last report */
	u64 reported_at, lost_slices;
};

typedef void count_handler(void *context, const struct count_set *set);

/* Adds a useful set of the events that this machine has. */
void counter_choose_events(struct run_options *options);

/* Follows run_prepare() on `counter->run`. */
int counter_open(struct counter *counter, const struct run_options *options);

/* Returns true at `time`, or false as soon as the run is over. */
bool counter_run_until(struct counter *counter, u64 time);

/* Hands over what was counted since the last report: one set, or one for each thread that ran. */
void counter_report(struct counter *counter, bool with_time, count_handler *handle, void *context);

void counter_deinit(struct counter *counter);
