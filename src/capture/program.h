/* The BPF object: loaded with just the programs that a run needs, and asked small questions. */
#pragma once

#include "base/alloc.h"
#include "bpf/records.h"
#include "event/event.h"

#define MEMBER_BYTES (MAX_TASK_ID / 8)

/* What the user chose, as far as BPF needs to know. */
struct program_options {
	enum filter_mode filter_mode;
	u32 launched_pid;
	u32 task_count; /* of the processes or threads that were named */
	bool follows_children, record_cgroup, count_by_thread, has_deadline, verbose;
	bool queries, wakers, types, sites;
	bool adds_up_lengths; /* only the distribution of each event's calls is wanted */
	u32 cgroup_count;
	u64 cgroup_ids[MAX_CGROUPS];
	enum stack_mode stack_mode;
	u64 stack_bytes, min_block_ns;
	const struct where *where; /* may be NULL */
};

/* The stack pointer and the top may each be in the middle of a page. */
static inline u32 program_stack_pages(const struct program_options *options)
{
	return howmany(options->stack_bytes, STACK_PAGE) + 2;
}

static inline bool program_filters_by_id(const struct program_options *options)
{
	return options->filter_mode == FILTER_PROCESSES || options->filter_mode == FILTER_THREADS;
}

/* What the loader worked out. */
struct program_sizes {
	int rings_fd;
	u32 cpu_count, counter_count;
	u64 wake_bytes;
};

struct program {
	struct tgprof_bpf *skeleton;
	volatile struct control *control;
	volatile struct event_state *events;
	u64 *members;	  /* a bit for each task id; NULL unless the filter is by id */
	s64 clock_offset; /* not 0 only in a time namespace */
	ARRAY(int) links;
	ARRAY(struct bpf_link *) usdt_links;
	size_t usdt_places; /* that those links hold */
	int resume_probe;   /* one of `links`, if the program on_resume_probe is loaded */
	bool has_fexit;
	struct ring_buffer *doorbell; /* NULL unless moves between cgroups are followed */
};

/* Loads the object, and attaches the programs that need no perf event. */
int program_load(struct program *program, const struct program_options *options,
		 const struct program_sizes *sizes, const struct event_list *list);
void program_deinit(struct program *program);

/* Has a perf event run the program for its kind. Returns the link, or a negative errno. */
int program_attach(const struct program *program, const struct event_kind *kind, int perf_fd,
		   u64 cookie);

/* Returns an iterator that sweeps over all tasks as it is read, or a negative errno. */
int program_open_sweep(const struct program *program);

/* Becomes readable when a task moves into or out of the target's cgroups; or -1. */
int program_doorbell_fd(const struct program *program);

/* Returns whether there has been such a move since the last call. */
bool program_take_moves(const struct program *program);

/* The clock of the records. Safe in a signal handler. */
static inline u64 program_now(const struct program *program)
{
	return clock_ns(CLOCK_MONOTONIC) + program->clock_offset;
}

/* Returns "name+0x10/0x40 [module]" as the kernel prints it, valid until the next call; or NULL. */
const char *program_name_address(const struct program *program, u64 address);

/* How often the kernel skipped one of our programs because it was already running on that CPU. */
u64 program_misses(const struct program *program);

/* By the map's name in bpf/. */
int program_map_fd(const struct program *program, const char *name);

/* For counting. */
void program_flush_counts(const struct program *program, u32 cpu);
int program_attach_deadline(const struct program *program, int perf_fd);
