#include "proc/debugger.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/fs.h"

u32 debugger_of_thread(u32 tid)
{
	long tracer = procfs_status(tid, "TracerPid");

	return MAX(tracer, 0);
}

static u32 debugger_of_any_thread(u32 pid)
{
	AUTO_FREE char *directory = xasprintf("/proc/%u/task", pid);
	struct ids threads = {};
	u32 tracer = 0;

	procfs_list(&threads, directory);
	for (size_t i = 0; i < threads.all.count && !tracer; i++)
		tracer = debugger_of_thread(threads.all.items[i]);
	free(threads.all.items);
	return tracer;
}

/* A debugger that sets breakpoints traces every thread, so one is asked for each process. */
static struct debugged search(bool (*matters)(const void *context, u32 pid, u32 tid),
			      const void *context)
{
	struct debugged found = {};
	struct ids pids = {};

	procfs_list(&pids, "/proc");
	for (size_t i = 0; i < pids.all.count && !found.pid; i++) {
		u32 pid = pids.all.items[i], tid = procfs_live_thread(pid);
		u32 tracer = tid ? debugger_of_thread(tid) : 0;

		if (tracer && matters(context, pid, tid))
			found = (struct debugged){ .pid = pid, .tracer = tracer };
	}
	free(pids.all.items);
	return found;
}

static bool is_in_target(const void *context, u32 pid, u32 tid UNUSED)
{
	const struct target *target = context;

	if (!target->tasks.count)
		return target_covers(target, pid);
	for (u32 ancestor = pid; ancestor; ancestor = procfs_parent(ancestor)) {
		array_for_each(task, &target->tasks) {
			if (task->pid == ancestor)
				return true;
		}
	}
	return false;
}

struct debugged debugger_in_target(const struct target *target)
{
	array_for_each(task, &target->tasks) {
		u32 tracer = debugger_of_any_thread(task->pid);

		if (tracer)
			return (struct debugged){ .pid = task->pid, .tracer = tracer };
	}
	if (target->command.pid || target_has_fixed_processes(target))
		return (struct debugged){};
	return search(is_in_target, target);
}

/* On overlayfs and btrfs only the low bits of the inode number agree, so this errs towards yes. */
static bool maps_file(const void *context, u32 pid UNUSED, u32 tid)
{
	const struct stat *file = context;
	AUTO_FREE char *maps = fs_read("/proc/%u/maps", tid);
	struct reported_mapping mapping;

	for (char *rest = maps; procfs_next_code_file(&rest, &mapping);) {
		if ((u32)mapping.inode == (u32)file->st_ino &&
		    (mapping.device == file->st_dev || !major(file->st_dev) ||
		     !major(mapping.device)))
			return true;
	}
	return false;
}

struct debugged debugger_among_users(const char *path)
{
	struct stat file;

	return stat(path, &file) ? (struct debugged){} : search(maps_file, &file);
}
