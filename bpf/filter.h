/* Decides whether a task is a target, and gives its ids as they are in tgprof's PID namespace. */
#pragma once

#include "state.h"

#define MAX_CGROUP_DEPTH 32

/* A bit for each task id. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} members SEC(".maps");

static __always_inline __u64 *member_word(__u32 id)
{
	return bpf_map_lookup_elem(&members, &(__u32){ id / 64 });
}

static __always_inline bool has_member_bit(__u32 id)
{
	__u64 *word = member_word(id);

	return word && *word >> id % 64 & 1;
}

static __always_inline struct upid pid_at_level(struct pid *pid, __u32 level)
{
	struct upid upid;

	/* Namespaces nest 32 deep at most. Older verifiers need the bound. */
	bpf_probe_read_kernel(&upid, sizeof(upid),
			      (void *)pid + bpf_core_field_offset(pid->numbers) +
				      level % 64 * sizeof(upid));
	return upid;
}

/*
 * Returns 0 for a task that our namespace cannot see. bpf_get_ns_current_pid_tgid() will not do:
 * it fails for tasks in deeper namespaces.
 */
static __always_inline __u32 id_in_our_namespace(struct pid *pid)
{
	if (!pid || pid->level < control.pid_level)
		return 0;

	struct upid upid = pid_at_level(pid, control.pid_level);

	return (__u64)upid.ns == control.pid_namespace ? upid.nr : 0;
}

static __always_inline __u32 task_id(struct task_struct *task, bool of_thread)
{
	if (!settings.in_pid_namespace)
		return of_thread ? task->pid : task->tgid;
	return id_in_our_namespace((of_thread ? task : task->group_leader)->thread_pid);
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
	return task_id(task, false);
}

static __always_inline __u32 task_tid(struct task_struct *task)
{
	return task_id(task, true);
}

/* The helper for this serves only the current task, and context switches ask about the next. */
static __always_inline bool in_target_cgroup(struct task_struct *task)
{
	struct cgroup *cgroup = task->cgroups->dfl_cgrp;

#pragma nounroll
	for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++) {
		__u64 id = cgroup->kn->id;

#pragma nounroll
		for (__u32 i = 0; i < settings.cgroup_count && i < MAX_CGROUPS; i++) {
			if (id == settings.cgroup_ids[i])
				return true;
		}
		/* A state starts with its cgroup. Naming the member would cost a relocated type. */
		cgroup = *(struct cgroup **)cgroup->self.parent;
	}
	return false;
}

static __always_inline bool is_target(struct task_struct *task)
{
	if (task->tgid == control.own_tgid)
		return false;
	if (settings.filter_mode == FILTER_CGROUPS && !in_target_cgroup(task))
		return false;

	__u32 id = task_id(task, settings.filter_mode == FILTER_THREADS);

	if (settings.filter_mode == FILTER_CGROUPS || settings.filter_mode == FILTER_ALL)
		return id;
	return has_member_bit(id);
}

/* For tables of threads. An id will not do: a thread that execs takes over its leader's. */
static __always_inline __u64 task_key(struct task_struct *task)
{
	__u64 key = (__u64)task;

	barrier_var(key);
	return key;
}

static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}
