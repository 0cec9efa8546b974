/* Keeps what is known of the targets true as tasks are born, exec and change cgroup. */
#pragma once

#include "count.h"
#include "offcpu.h"

/* Wakes the loader, which then sweeps over the other threads of a process that has moved. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} doorbell SEC(".maps");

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
static __always_inline void mark_child(struct task_struct *parent, struct task_struct *child)
{
	set_member(task_tid(child), settings.follow_children && child->pid == child->tgid &&
					    has_member_bit(task_pid(parent)));
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
	mark_child((void *)args[0], (void *)args[1]);
	return 0;
}

static __always_inline struct task_struct *mark_child_if_by_id(__u64 *args)
{
	if (settings.filter_mode == FILTER_PROCESSES || settings.filter_mode == FILTER_THREADS)
		mark_child((void *)args[0], (void *)args[1]);
	return (void *)args[1];
}

/* In its place for runs with a table of threads. Start-up pays even for code that never runs. */
SEC("tp_btf/sched_process_fork")
int on_fork_off_cpu(__u64 *args)
{
	begin_first_wait(mark_child_if_by_id(args));
	return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork_count(__u64 *args)
{
	struct task_struct *child = mark_child_if_by_id(args);

	/* A task whose last switch was missed has left its key behind, which this one may have. */
	end_crediting(child);
	if (is_target(child))
		begin_crediting(child);
	return 0;
}

/* A launched command becomes a target once it is no longer a copy of tgprof. */
static __always_inline bool mark_launched(struct task_struct *task)
{
	if (!control.launched_pid || task_pid(task) != control.launched_pid)
		return false;
	set_member(control.launched_pid, true);
	control.launched_pid = 0;
	return true;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *args)
{
	mark_launched((void *)args[0]);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec_count(__u64 *args)
{
	if (mark_launched((void *)args[0]))
		recount_task((void *)args[0]);
	return 0;
}

/* This comes just after the move, and names only the leader of a process that moves whole. */
SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(__u64 *args)
{
	struct task_struct *task = (void *)args[2];
	bool was_member = settings.counting ? credited_to(task) != NULL : state_of(task) != NULL;
	__u64 now = bpf_ktime_get_ns();

	if (settings.counting)
		recount_task(task);
	else
		bpf_map_update_elem(&moves, &(__u32){ task->tgid }, &now, BPF_ANY);
	if (was_member || is_target(task) || task->exit_state)
		bpf_ringbuf_output(&doorbell, &now, sizeof(now), BPF_RB_FORCE_WAKEUP);
	return 0;
}
