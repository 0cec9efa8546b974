#include "perfdata/threads.h"

#include <stdio.h>

#include "base/alloc.h"

#define KEEP_EXITED_NS NS_PER_SEC

void threads_deinit(struct threads *threads)
{
	table_clear(&threads->by_tid, free);
	table_clear(&threads->live_counts, free);
}

static void count_in(struct threads *threads, struct thread *thread, u32 pid)
{
	u64 *count = table_get(&threads->live_counts, pid);

	if (!count) {
		count = xcalloc(1, sizeof(*count));
		table_put(&threads->live_counts, pid, count);
	}
	++*count;
	thread->pid = pid;
	thread->has_exited = false;
}

static void count_out(struct threads *threads, struct thread *thread)
{
	u64 *count = table_get(&threads->live_counts, thread->pid);

	if (!thread->has_exited && !--*count)
		free(table_remove(&threads->live_counts, thread->pid));
	thread->has_exited = true;
}

struct thread *threads_get(struct threads *threads, u32 pid, u32 tid)
{
	struct thread *thread = table_get(&threads->by_tid, tid);

	if (thread)
		return thread;
	thread = xcalloc(1, sizeof(*thread));
	snprintf(thread->comm, sizeof(thread->comm), tid ? ":%d" : "swapper", (int)tid);
	table_put(&threads->by_tid, tid, thread);
	count_in(threads, thread, pid);
	return thread;
}

struct thread *threads_rename(struct threads *threads, u32 pid, u32 tid, const char *comm)
{
	struct thread *thread = threads_get(threads, pid, tid);

	/* A thread that execs takes the id of its leader, which has exited. */
	count_out(threads, thread);
	count_in(threads, thread, pid);
	thread->has_name |= comm != NULL;
	if (comm)
		memmove(thread->comm, comm, MIN(strlen(comm) + 1, COMM_SIZE));
	return thread;
}

void threads_fork(struct threads *threads, u32 pid, u32 tid, u32 parent_tid, u64 time)
{
	const struct thread *parent = table_get(&threads->by_tid, parent_tid);
	const char *comm = parent && parent->has_name ? parent->comm : NULL;

	threads_rename(threads, pid, tid, comm)->started_at = time;
}

void threads_exit(struct threads *threads, u32 tid, u64 time)
{
	struct thread *thread = table_get(&threads->by_tid, tid);

	if (!thread)
		return;
	count_out(threads, thread);
	thread->exited_at = time;
}

static bool drop_if_long_gone(void *value, void *now)
{
	struct thread *thread = value;

	if (!thread->has_exited || *(u64 *)now - thread->exited_at < KEEP_EXITED_NS)
		return false;
	free(thread);
	return true;
}

void threads_forget_exited(struct threads *threads, u64 now)
{
	table_prune(&threads->by_tid, drop_if_long_gone, &now);
}
