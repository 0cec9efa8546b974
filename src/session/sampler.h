/* A run that hands samples to a sink. */
#pragma once

#include "capture/convert.h"
#include "proc/live.h"
#include "resolve/resolver.h"
#include "session/audit.h"
#include "session/returns.h"
#include "session/leaks.h"
#include "session/queries.h"
#include "session/run.h"

struct sampler {
	struct live_host live; /* first, as the host's answers that need the run cast to this */
	struct run run;
	struct converter converter;
	struct resolver *resolver; /* NULL until the run is open */
	struct audit audit;
	struct returns returns;
	struct leaks leaks; /* its `program` is NULL without that event */
	struct queries queries;

	u64 next_drain;
	bool has_where, has_refused_breakpoint;
	u64 elapsed, skipped_runs, probe_cost; /* set by sampler_finish() */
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
