#include "proc/target.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include "base/buffer.h"
#include "base/log.h"

/* Ids come from the kernel in our PID namespace, so /proc must be that namespace's. */
static int check_procfs(void)
{
	char self[16] = "";

	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid())
		return log_error(
			"/proc is not that of this PID namespace: mount it, as 'unshare --mount-proc' does");
	return 0;
}

static bool task_is_gone(const struct named_task *task)
{
	struct pollfd exited = { .fd = task->pidfd, .events = POLLIN };

	return poll(&exited, 1, 0) > 0 ||
	       (task->tid && faccessat(task->thread_directory, "stat", F_OK, 0));
}

static int add_task(struct target *target, u32 id, bool is_thread)
{
	const char *what = is_thread ? "thread" : "process";
	long pid = procfs_status(id, "Tgid");
	AUTO_FREE char *path = xasprintf("/proc/%ld/task/%u", pid, id);
	struct named_task task = { .pid = pid, .tid = is_thread ? id : 0, .thread_directory = -1 };

	if (pid == getpid())
		return log_error("%s %u is tgprof itself: profile it with a second tgprof", what,
				 id);
	array_for_each(known, &target->tasks) {
		if (known->pid == task.pid && known->tid == task.tid)
			return 0;
	}
	task.pidfd = pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
	if (task.pidfd >= 0 && is_thread)
		task.thread_directory = open(path, O_PATH | O_CLOEXEC);
	array_push(&target->tasks, task);
	if ((task.pidfd < 0 || (is_thread && task.thread_directory < 0)) && errno == EMFILE)
		return log_error(
			"too many %s ids for the limit on open files: raise 'ulimit -n', or use --cgroup",
			what);
	if (task.pidfd < 0 || task_is_gone(&task))
		return log_error("no %s with id %u is running: give the id that 'ps%s' shows here",
				 what, id, is_thread ? " -eL" : " -e");
	return 0;
}

static int add_cgroups(struct target *target, const struct target_options *options)
{
	if (options->cgroups.count > MAX_CGROUPS)
		return log_error(
			"%zu cgroups are too many: the limit is %d, so name a common parent",
			options->cgroups.count, MAX_CGROUPS);
	array_for_each(directory, &options->cgroups) {
		struct cgroup cgroup;
		int result = cgroup_open(&cgroup, *directory);

		array_push(&target->cgroups, cgroup);
		if (result)
			return -1;
	}
	return 0;
}

int target_init(struct target *target, const struct target_options *options,
		const struct command *command)
{
	*target = (struct target){ .follows_children = options->children || options->command,
				   .command = *command };
	if (options->all)
		target->mode = FILTER_ALL;
	else if (options->cgroups.count)
		target->mode = FILTER_CGROUPS;
	else if (options->tids.all.count)
		target->mode = FILTER_THREADS;
	if (check_procfs() || (command->pid && add_task(target, command->pid, false)))
		return -1;
	array_for_each(pid, &options->pids.all) {
		if (add_task(target, *pid, false))
			return -1;
	}
	array_for_each(tid, &options->tids.all) {
		if (add_task(target, *tid, true))
			return -1;
	}
	return add_cgroups(target, options);
}

void target_deinit(struct target *target)
{
	attachment_clear(&target->uprobes);
	command_terminate(&target->command,
			  target->tasks.count ? target->tasks.items[0].pidfd : -1);
	array_for_each(task, &target->tasks) {
		close_fd(&task->pidfd);
		close_fd(&task->thread_directory);
	}
	array_for_each(cgroup, &target->cgroups)
		cgroup_close(cgroup);
	free(target->tasks.items);
	free(target->cgroups.items);
}

static bool is_member(const struct target *target, u32 id)
{
	return id < MAX_TASK_ID &&
	       __atomic_load_n(&target->members[id / 64], __ATOMIC_RELAXED) >> id % 64 & 1;
}

/* BPF writes the same words at any moment. */
static void set_member(struct target *target, u32 id, bool value)
{
	if (value)
		__atomic_fetch_or(&target->members[id / 64], (u64)1 << id % 64, __ATOMIC_SEQ_CST);
	else
		__atomic_fetch_and(&target->members[id / 64], ~((u64)1 << id % 64),
				   __ATOMIC_SEQ_CST);
}

/* Returns whether it found any. A child can be listed before its parent, or be born meanwhile. */
static bool mark_children(struct target *target)
{
	struct ids pids = {};
	bool found = false;

	procfs_list(&pids, "/proc");
	array_for_each(pid, &pids.all) {
		if (!is_member(target, *pid) && (pid_t)*pid != getpid() &&
		    is_member(target, procfs_parent(*pid))) {
			set_member(target, *pid, true);
			found = true;
		}
	}
	free(pids.all.items);
	return found;
}

void target_mark(struct target *target, u64 *members)
{
	target->members = members;
	/* BPF marks a launched command, when it execs. */
	if (target->command.pid)
		return;
	array_for_each(task, &target->tasks) {
		set_member(target, task->tid ?: task->pid, true);
		/* Its id could have been reused before BPF was watching. */
		if (task_is_gone(task))
			set_member(target, task->tid ?: task->pid, false);
	}
	while (target->follows_children && mark_children(target))
		;
}

void target_list_processes(const struct target *target, struct ids *pids)
{
	struct ids all = {};

	array_for_each(cgroup, &target->cgroups)
		cgroup_list_processes(cgroup, pids);
	if (target->command.pid)
		return;
	array_for_each(task, &target->tasks)
		array_push(&pids->all, task->pid);
	if (target->follows_children)
		procfs_list(&all, "/proc");
	array_for_each(pid, &all.all) {
		if (is_member(target, *pid))
			array_push(&pids->all, *pid);
	}
	free(all.all.items);
}

static bool in_cgroups(const struct target *target, u32 pid)
{
	AUTO_FREE char *path = cgroup_of_task(pid);

	array_for_each(cgroup, &target->cgroups) {
		if (!path || cgroup_contains(cgroup, path))
			return true;
	}
	return false;
}

bool target_covers(const struct target *target, u32 pid)
{
	if (target->mode == FILTER_PROCESSES)
		return is_member(target, pid) || (pid_t)pid == target->command.pid;
	if ((pid_t)pid == getpid())
		return false;
	if (target->mode == FILTER_CGROUPS)
		return in_cgroups(target, pid);
	array_for_each(task, &target->tasks) {
		if (task->pid == pid)
			return true;
	}
	return target->mode == FILTER_ALL;
}

static bool has_live_descendant(struct target *target)
{
	struct ids pids = {};

	if (target->survivor && is_member(target, target->survivor) &&
	    procfs_is_alive(target->survivor))
		return true;
	target->survivor = 0;
	target_list_processes(target, &pids);
	array_for_each(pid, &pids.all) {
		if (!target->survivor && is_member(target, *pid) && procfs_is_alive(*pid))
			target->survivor = *pid;
	}
	free(pids.all.items);
	return target->survivor;
}

bool target_is_gone(struct target *target)
{
	array_for_each(task, &target->tasks) {
		if (!task_is_gone(task))
			return false;
	}
	array_for_each(cgroup, &target->cgroups) {
		if (!cgroup_is_removed(cgroup))
			return false;
	}
	return target->mode != FILTER_ALL &&
	       !(target->follows_children && has_live_descendant(target));
}

char *target_describe(const struct target *target)
{
	size_t count = target->tasks.count + target->cgroups.count;
	const struct named_task *task = target->tasks.items;
	struct buffer text = {};

	if (target->mode == FILTER_ALL)
		return xstrdup("every process");
	if (target->command.argv)
		return xasprintf("'%s' (pid %u)", target->command.argv[0], task->pid);
	if (target->mode == FILTER_CGROUPS)
		buffer_printf(&text, "cgroup %s", target->cgroups.items[0].directory);
	else
		buffer_printf(&text, "%s %u", task->tid ? "thread" : "pid", task->tid ?: task->pid);
	if (count > 1)
		buffer_printf(&text, " and %zu more", count - 1);
	if (target->follows_children)
		buffer_add_text(&text, " with children");
	return buffer_text(&text);
}
