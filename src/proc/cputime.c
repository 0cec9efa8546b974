#include "proc/cputime.h"

#include "base/fs.h"

#define COLUMN_CHILDREN_USER_TIME 16
#define COLUMN_CHILDREN_SYSTEM_TIME 17

static bool add_process(u32 pid, u64 *sum)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid((pid_t)pid, &clock) || clock_gettime(clock, &time))
		return false;
	*sum += time.tv_sec * NS_PER_SEC + time.tv_nsec;
	return true;
}

static bool add_thread(const struct named_task *task, u64 *sum)
{
	long ns = fs_read_number(0, "/proc/self/fd/%d/schedstat", task->thread_directory);

	*sum += ns;
	return ns > 0;
}

static u64 time_of_reaped_children(u32 pid)
{
	u64 user = procfs_stat_column(pid, COLUMN_CHILDREN_USER_TIME);
	u64 system = procfs_stat_column(pid, COLUMN_CHILDREN_SYSTEM_TIME);

	return (user + system) * (NS_PER_SEC / sysconf(_SC_CLK_TCK));
}

static u64 time_of_family(const struct target *target)
{
	struct ids pids = {};
	u64 sum = 0;

	procfs_list(&pids, "/proc");
	array_for_each(pid, &pids.all) {
		if (target_covers(target, *pid) && add_process(*pid, &sum))
			sum += time_of_reaped_children(*pid);
	}
	free(pids.all.items);
	return sum;
}

static bool is_below_another(const struct target *target, const struct cgroup *cgroup)
{
	array_for_each(other, &target->cgroups) {
		bool is_same = other->id == cgroup->id;

		if (is_same ? other < cgroup : cgroup_contains(other, cgroup->path))
			return true;
	}
	return false;
}

static bool add_cgroup(const struct cgroup *cgroup, u64 *sum)
{
	AUTO_FREE char *own_path = cgroup_of_task(getpid());
	AUTO_FREE char *text = fs_read("/proc/self/fd/%d/cpu.stat", cgroup->fd);
	const char *usage = text ? after_prefix(text, "usage_usec ") : NULL;

	/* The root's figure is sampled at the scheduler's tick, and so is no truth. */
	if (!usage || !fs_exists("/proc/self/fd/%d/cgroup.type", cgroup->fd))
		return false;
	*sum += strtoull(usage, NULL, 10) * NS_PER_US;
	if (own_path && cgroup_contains(cgroup, own_path))
		*sum -= clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	return true;
}

bool cputime_of_target(const struct target *target, u64 *ns)
{
	*ns = 0;
	array_for_each(task, &target->tasks) {
		if (!(task->tid ? add_thread(task, ns) : add_process(task->pid, ns)))
			return false;
	}
	array_for_each(cgroup, &target->cgroups) {
		if (!is_below_another(target, cgroup) && !add_cgroup(cgroup, ns))
			return false;
	}
	if (cputime_may_fall_short(target))
		*ns = time_of_family(target);
	return true;
}
