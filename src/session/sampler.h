/* A run that hands samples to a sink. */
#pragma once

#include "session/audit.h"
#include "session/resolver.h"
#include "session/run.h"

struct sampler {
	struct run run;
	struct sink *sink;
	struct tracker tracker;
	struct resolver resolver;
	struct audit audit;
	bool is_open;

	s64 wall_offset; /* from the records' clock to Unix time */
	u64 next_drain, next_sweep, sweeps;
	bool kernel_code_changed;
	u64 elapsed, skipped_runs; /* set by sampler_finish() */
};

/* Follows run_prepare() on `sampler->run`. */
int sampler_open(struct sampler *sampler, const struct run_options *options,
		 const struct resolver_options *naming, struct sink *sink);

/* Waits, and hands over a batch of samples. Returns false once the run is over. */
bool sampler_step(struct sampler *sampler);

/* Whether the last step left the rings empty, so that it is time to flush the output. */
bool sampler_is_caught_up(const struct sampler *sampler);

/* Hands over the rest. Returns the exit status. */
int sampler_finish(struct sampler *sampler);

void sampler_deinit(struct sampler *sampler);
