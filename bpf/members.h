/* Keeps the member table true as tasks are born. */
#pragma once

#include "count.h"

static __always_inline void set_member(__u32 id, bool is_member)
{
	__u64 *word = member_word(id), bit = 1ULL << id % 64;

	if (!word || !id)
		return;
	if (is_member)
		__sync_fetch_and_or(word, bit);
	else if (*word & bit)
		__sync_fetch_and_and(word, ~bit);
}

/* Every new task overwrites its id's bit, so a reused id is never taken for a target. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
	struct task_struct *parent = (void *)args[0], *child = (void *)args[1];

	set_member(task_tid(child),
		   settings.follow_children && child->pid == child->tgid && is_target(parent));
	return 0;
}

/* A launched command becomes a target once it is no longer a copy of tgprof. */
SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *args)
{
	struct task_struct *task = (void *)args[0];

	if (!control.launched_pid || task_pid(task) != control.launched_pid)
		return 0;
	set_member(control.launched_pid, true);
	control.launched_pid = 0;
	if (settings.counting)
		credit_counts(task, task);
	return 0;
}
