/* The perf events that feed BPF: those on each CPU, and those attached once for all CPUs. */
#pragma once

#include "capture/program.h"
#include "capture/sideband.h"
#include "event/plan.h"
#include "model/count.h"

struct source {
	int fd, link; /* `link` is -1 for an event that only counts */
	u32 event;
	enum opening_role role;
	u64 id;
	u64 period; /* or frequency; 0 for an event that only counts */
	bool is_stopped;
};

struct source_list {
	ARRAY(struct source) all;
};

/* What the kernel says of an event, apart from its samples. */
struct source_totals {
	u64 throttled, bypassed;
	u64 time_enabled, time_running; /* hardware events only */
	u64 ticks_due;			/* where the event counts those skipped */
	u64 skipped;			/* the ticks, of any process, that never reached BPF */
	u64 unstarted, unfinished;	/* calls of which only one end was seen */
	bool was_refused; /* a function of a pattern, which the kernel lets nobody probe */
};

struct cpu_sources {
	struct source_list list;
	struct sideband sideband;
	bool has_been_opened;
};

struct sources {
	const struct event_list *events;
	const struct program *program;
	u32 cpu_count;
	u64 sideband_size;	   /* 0 for none */
	const int *only_cgroup_fd; /* NULL unless the target is one cgroup */

	struct cpu_sources *by_cpu;
	struct source_list global;
	struct source_totals *totals; /* for each event */
	bool is_prepared, is_closed;
};

/* The kernel's own count and times, which are those of the whole CPU. */
bool source_read(const struct source *source, struct count *reading);

/* Set the members up to `only_cgroup_fd` in a zeroed struct first. */
void sources_init(struct sources *sources);
void sources_deinit(struct sources *sources);

/* Opens and enables a CPU's events, in place of any it had. A CPU that is offline is no error. */
int sources_open_cpu(struct sources *sources, u32 cpu);

/* Attaches a tracepoint or a probe. A uprobe with a `tid` is planted in that process alone. */
int sources_attach(struct sources *sources, u32 event, u32 tid);

int sources_attach_site(struct sources *sources, u32 event, const struct probe_site *site, u32 tid);

/* Closes the events of every CPU, completes `totals`, and tells of a lowered sample rate. */
void sources_close(struct sources *sources);

/* Stops the starters whose turn is over, `age` into the run. Returns the age for the next call. */
u64 sources_stop_starters(struct sources *sources, u64 age);

/* Returns the totals of the event that has this perf id, or NULL. */
struct source_totals *sources_totals_of(struct sources *sources, u32 cpu, u64 id);
