/* How long a cgroup's CPU quota has held a task back, by the scheduler's own accounts. */
#pragma once

#include "arch.h"

/* Zeroed, nothing counts as throttled. */
struct throttle_mark {
	__u64 queue; /* a struct cfs_rq, which the task may leave before it runs again */
	__u64 total; /* how long that had been throttled in all */
};

/* Before Linux 6.5 only the load tracker's clock has it, which runs slow on a slowed CPU. */
static __always_inline __u64 ended_throttling(struct cfs_rq *queue)
{
	if (bpf_core_field_exists(queue->throttled_clock_self_time))
		return BPF_CORE_READ(queue, throttled_clock_self_time);
	return BPF_CORE_READ(queue, throttled_clock_pelt_time);
}

static __always_inline __u64 present_throttling(struct cfs_rq *queue)
{
	if (!queue->throttle_count)
		return 0;
	if (!bpf_core_field_exists(queue->throttled_clock_self))
		return queue->rq->clock_pelt - queue->rq->lost_idle_time -
		       queue->throttled_clock_pelt;
	return queue->throttled_clock_self ? queue->rq->clock - queue->throttled_clock_self : 0;
}

static __always_inline bool kernel_has_quotas(void)
{
	return bpf_core_field_exists(((struct cfs_rq *)0)->throttled_clock_pelt_time);
}

/* From Linux 6.18 a quota stops each task by itself, as it returns to user mode. */
static __always_inline bool is_throttled(struct task_struct *task)
{
	if (bpf_core_field_exists(task->throttled))
		return task->throttled;
	return kernel_has_quotas() && task->se.cfs_rq->throttle_count;
}

/* Call it when the task starts to wait for a CPU. */
static __always_inline void throttle_mark(struct throttle_mark *mark, struct task_struct *task)
{
	mark->queue = 0;
	if (!kernel_has_quotas() || (bpf_core_field_exists(task->throttled) && !task->throttled))
		return;

	struct cfs_rq *queue = task->se.cfs_rq;

	mark->queue = (__u64)queue;
	mark->total = ended_throttling(queue) + present_throttling(queue);
}

static __always_inline __u64 throttled_since(const struct throttle_mark *mark)
{
	if (!kernel_has_quotas() || !mark->queue)
		return 0;

	__s64 growth = (__s64)(ended_throttling((struct cfs_rq *)mark->queue) - mark->total);

	return growth > 0 ? growth : 0;
}
