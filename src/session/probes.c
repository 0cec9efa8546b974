#include "session/probes.h"

#include "base/log.h"
#include "capture/uprobe.h"
#include "proc/debugger.h"
#include "session/functions.h"

/* Each would take the other's trap for the original instruction, and one would put it back. */
static int check_users_of_file(const struct event *event)
{
	struct debugged user = debugger_among_users(event->probe_file);

	if (!user.pid)
		return 0;
	return log_error(
		"cannot set '%s': it would be planted in every user of the file, and process %u is traced by process %u, whose breakpoints could then kill it; detach the debugger",
		event->name, user.pid, user.tracer);
}

static int check_debuggers(const struct event_list *events, const struct target *target)
{
	/* Counting goes through events on each CPU, which know no process. */
	bool is_planted_everywhere =
		events->options.counting || !target_has_fixed_processes(target);
	const struct event *intruder = NULL;

	array_for_each(event, &events->events) {
		if (event->kind->is_uprobe && is_planted_everywhere) {
			if (check_users_of_file(event))
				return -1;
		}
		if (event->kind->traps_target)
			intruder = event;
	}

	struct debugged member = intruder ? debugger_in_target(target) : (struct debugged){};

	if (!member.pid)
		return 0;
	return log_error(
		"cannot set '%s': process %u is traced by process %u, whose breakpoints could clash with it; detach the debugger",
		intruder->name, member.pid, member.tracer);
}

int probes_resolve(struct event_list *events, const struct target *target)
{
	return functions_resolve(events, target) ?: check_debuggers(events, target);
}

/* Returns a process that runs on without the thread through which it was probed, or 0. */
static u32 find_running_orphan(struct uprobes *uprobes)
{
	u32 pid;

	while ((pid = uprobes_find_orphan(uprobes)) && procfs_is_dying(pid))
		uprobes_dismiss(uprobes, pid);
	return pid;
}

static int plant_everywhere(const struct event_list *events, struct uprobes *uprobes, u32 orphan)
{
	log_note("process %u has lost its main thread, so every user of a probed file must trap",
		 orphan);
	array_for_each(event, &events->events) {
		if (event->kind->is_uprobe && check_users_of_file(event))
			return -1;
	}
	return uprobes_plant_everywhere(uprobes);
}

static int attach_uprobes(struct sources *sources, struct target *target)
{
	struct uprobes *uprobes = uprobes_create(sources);

	if (!uprobes)
		return -1;
	target->uprobes = (struct attachment){ .data = uprobes, .destroy = uprobes_destroy };
	if (!target_has_fixed_processes(target))
		return uprobes_add_everyone(uprobes);
	array_for_each(task, &target->tasks) {
		if (uprobes_add_process(uprobes, task->pid))
			return -1;
	}

	u32 orphan = find_running_orphan(uprobes);

	return orphan ? plant_everywhere(sources->events, uprobes, orphan) : 0;
}

int probes_attach(struct sources *sources, struct target *target)
{
	bool has_uprobes = false;

	for (u32 i = 0; i < sources->events->events.count; i++) {
		const struct event_kind *kind = sources->events->events.items[i].kind;

		if (kind->is_uprobe)
			has_uprobes = true;
		else if (kind->attachment == ATTACH_ONCE && sources_attach(sources, i, 0))
			return -1;
	}
	return has_uprobes ? attach_uprobes(sources, target) : 0;
}

int probes_follow_threads(struct sources *sources, struct target *target)
{
	struct uprobes *uprobes = target->uprobes.data;
	u32 orphan = uprobes ? find_running_orphan(uprobes) : 0;

	if (!orphan)
		return 0;

	/* Only an exec brings the main thread's id back to life, and it maps everything anew. */
	bool has_gap = !uprobes_outlive_thread(uprobes) || procfs_has_memory(orphan);

	if (plant_everywhere(sources->events, uprobes, orphan))
		return -1;
	if (has_gap)
		log_note("probed calls of the last %.2f s may be missing",
			 (double)uprobes_ns_since_all_alive(uprobes) / NS_PER_SEC);
	return 0;
}
