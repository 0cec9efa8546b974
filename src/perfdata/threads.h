/* The names of a recording's threads, and which of its processes are alive, as time goes on. */
#pragma once

#include "base/table.h"
#include "bpf/records.h"

struct thread {
	u32 pid;
	bool has_exited;
	u64 exited_at;
	u64 started_at; /* 0 if it was there before the recording began */
	char comm[COMM_SIZE + 1];
	bool has_name; /* else `comm` is made from its id, and is not inherited */
};

/* Zeroed, it is empty. */
struct threads {
	struct table by_tid;
	struct table live_counts; /* by pid */
};

void threads_deinit(struct threads *threads);

/* Adds a thread that no record has told of, named ":TID" as perf would. */
struct thread *threads_get(struct threads *threads, u32 pid, u32 tid);

void threads_fork(struct threads *threads, u32 pid, u32 tid, u32 parent_tid, u64 time);
struct thread *threads_rename(struct threads *threads, u32 pid, u32 tid, const char *comm);
void threads_exit(struct threads *threads, u32 tid, u64 time);

/* A thread can be sampled for a moment after the record of its exit, so it is kept until this. */
void threads_forget_exited(struct threads *threads, u64 now);

static inline bool threads_have_process(const struct threads *threads, u32 pid)
{
	return table_get(&threads->live_counts, pid);
}
