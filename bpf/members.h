/* Keeps the member table true as tasks are born. */
#pragma once

#include "count.h"

/* Every new task overwrites its id's entry, so a reused id is never taken for a target. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
	struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
	__u8 *member = membership(task_tid(child));

	if (member)
		*member =
			settings.follow_children && child->pid == child->tgid && is_target(parent) ?
				MEMBER_YES :
				MEMBER_NO;
	return 0;
}

/* A launched command becomes a target once it is no longer a copy of tgprof. */
SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	__u8 *member = membership(task_pid(task));

	if (member && *member == MEMBER_AT_EXEC) {
		*member = MEMBER_YES;
		if (settings.counting)
			credit_counts(task, task);
	}
	return 0;
}
