/* What sampling and counting share: a target, its events, and the capture from start to end. */
#pragma once

#include "capture/capture.h"
#include "proc/target.h"

enum exit_status {
	STATUS_OK,
	STATUS_FAILED,
	STATUS_BAD_USAGE
};

struct run_options {
	struct target_options target;
	ARRAY(const char *) events;
	struct event_options event;
	struct capture_options capture;
	const struct where *where; /* of model/where.h, or NULL; the sink applies all of it too */
	u64 duration;		   /* 0 for no limit */
	bool samples_go_to_stdout;
};

struct run {
	struct target target;
	struct event_list events;
	struct capture capture;
	u64 duration;
	u64 next_check;
	bool target_has_gone, has_failed;
};

/* Resolves the events and the target, and loads nothing. Returns an exit status. */
int run_prepare(struct run *run, const struct run_options *options);

/* Loads BPF and opens the events. */
int run_open(struct run *run, const struct run_options *options,
	     const struct capture_handlers *handlers);

/* Makes the events live, says so, and releases a launched command. Returns an exit status. */
int run_start(struct run *run);

/* Sleeps until there is something to drain, or until `time`. Returns false once the run is over. */
bool run_wait(struct run *run, u64 time);

/* Drains what is left. Returns the exit status, which is the command's own if it ended the run. */
int run_finish(struct run *run);

void run_deinit(struct run *run);

static inline u64 run_now(const struct run *run)
{
	return capture_now(&run->capture);
}
