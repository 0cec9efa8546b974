#include "session/probes.h"

#include "base/log.h"
#include "capture/uprobe.h"
#include "capture/usdt.h"
#include "proc/debugger.h"
#include "session/allocators.h"
#include "session/functions.h"

static bool is_in_file(const struct event *event)
{
	return event->kind->is_uprobe || event->kind->is_usdt;
}

/* Each would take the other's trap for the original instruction, and one would put it back. */
static int check_users_of_file(const struct event *event)
{
	struct debugged user = {};

	for (size_t i = 0; i < event->sites.count && !user.pid; i++) {
		AUTO_FREE char *path = probe_site_path(&event->sites.items[i]);

		if (!i || event->sites.items[i].fd != event->sites.items[i - 1].fd)
			user = debugger_among_users(path);
	}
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
		if (is_in_file(event) && is_planted_everywhere) {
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
	return functions_resolve(events, target)	  ?:
		       allocators_resolve(events, target) ?:
							    check_debuggers(events, target);
}

/* Returns a process that runs on without the thread through which it was probed, or 0. */
static u32 find_running_orphan(struct uprobes *uprobes)
{
	u32 pid;

	while ((pid = uprobes_find_orphan(uprobes)) && procfs_is_dying(pid))
		uprobes_dismiss(uprobes, pid);
	return pid;
}

static int plant_everywhere(struct capture *capture, struct uprobes *uprobes, u32 orphan)
{
	const struct event_list *events = capture->sources.events;

	log_note("process %u has lost its main thread, so every user of a probed file must trap",
		 orphan);
	array_for_each(event, &events->events) {
		if (is_in_file(event) && check_users_of_file(event))
			return -1;
	}
	/* Another process's own probe would report each of its hits a second time. */
	usdt_remove_all(&capture->program);
	return usdt_plant(&capture->program, events, 0) ?: uprobes_plant_everywhere(uprobes);
}

static bool is_first_of_its_process(const struct target *target, size_t index)
{
	for (size_t i = 0; i < index; i++) {
		if (target->tasks.items[i].pid == target->tasks.items[index].pid)
			return false;
	}
	return true;
}

static int attach_uprobes(struct capture *capture, struct target *target)
{
	const struct event_list *events = capture->sources.events;
	struct uprobes *uprobes = uprobes_create(&capture->sources);

	if (!uprobes)
		return -1;
	target->uprobes = (struct attachment){ .data = uprobes, .destroy = uprobes_destroy };
	if (!target_has_fixed_processes(target))
		return uprobes_add_everyone(uprobes) ?: usdt_plant(&capture->program, events, 0);
	for (size_t i = 0; i < target->tasks.count; i++) {
		u32 pid = target->tasks.items[i].pid;

		if (is_first_of_its_process(target, i) &&
		    (uprobes_add_process(uprobes, pid) ||
		     usdt_plant(&capture->program, events, pid)))
			return -1;
	}

	u32 orphan = find_running_orphan(uprobes);

	return orphan ? plant_everywhere(capture, uprobes, orphan) : 0;
}

int probes_attach(struct capture *capture, struct target *target)
{
	struct sources *sources = &capture->sources;
	bool has_uprobes = false;

	for (u32 i = 0; i < sources->events->events.count; i++) {
		const struct event *event = &sources->events->events.items[i];

		if (is_in_file(event))
			has_uprobes = true;
		else if (event->kind->attachment == ATTACH_ONCE && sources_attach(sources, i, 0))
			return -1;
	}
	return has_uprobes ? attach_uprobes(capture, target) : 0;
}

int probes_follow_threads(struct capture *capture, struct target *target)
{
	struct uprobes *uprobes = target->uprobes.data;
	u32 orphan = uprobes ? find_running_orphan(uprobes) : 0;

	if (!orphan)
		return 0;

	/* Only an exec brings the main thread's id back to life, and it maps everything anew. */
	bool has_gap = !uprobes_outlive_thread(uprobes) || procfs_has_memory(orphan) ||
		       capture->program.usdt_links.count;

	if (plant_everywhere(capture, uprobes, orphan))
		return -1;
	if (has_gap)
		log_note("probed calls of the last %.2f s may be missing",
			 (double)uprobes_ns_since_all_alive(uprobes) / NS_PER_SEC);
	return 0;
}
