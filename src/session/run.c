#include "session/run.h"

#include "base/buffer.h"
#include "base/log.h"
#include "base/stop.h"
#include "capture/perf.h"
#include "capture/privilege.h"
#include "capture/tracefs.h"
#include "session/probes.h"

#define CHECK_EVERY_NS (100 * NS_PER_MS)
#define MAX_ANNOUNCED_EVENTS 4

static int parse_events(struct run *run, const struct run_options *options)
{
	run->events = (struct event_list){ .options = options->event,
					   .pmus = { .root = PMU_SYSFS, .try_open = perf_try_open },
					   .find_tracefs = tracefs_find };
	run->events.options.max_frequency = perf_max_frequency();
	array_for_each(text, &options->events) {
		if (event_list_add(&run->events, *text))
			return -1;
	}
	return event_list_finish(&run->events);
}

int run_prepare(struct run *run, const struct run_options *options)
{
	struct command command = { .gate = -1 };

	*run = (struct run){ .duration = options->duration };
	if (options->target.command &&
	    command_prepare(&command, options->target.command, options->samples_go_to_stdout))
		return STATUS_FAILED;
	privilege_raise_file_limit();
	if (target_init(&run->target, &options->target, &command))
		return STATUS_FAILED;
	if (parse_events(run, options))
		return run->events.machine_is_at_fault ? STATUS_FAILED : STATUS_BAD_USAGE;
	return privilege_check() || probes_resolve(&run->events, &run->target) ? STATUS_FAILED :
										 STATUS_OK;
}

static struct capture_options capture_options_for(const struct target *target,
						  struct capture_options options)
{
	options.program.filter_mode = target->mode;
	options.program.follows_children = target->follows_children;
	options.program.launched_pid = target->command.pid;
	options.program.task_count = target->tasks.count;
	options.program.record_cgroup |=
		target->mode == FILTER_CGROUPS || target->mode == FILTER_ALL;
	array_for_each(cgroup, &target->cgroups)
		options.program.cgroup_ids[options.program.cgroup_count++] = cgroup->id;
	options.only_cgroup_fd = target->cgroups.count == 1 ? &target->cgroups.items[0].fd : NULL;
	options.other_descriptors = 2 * target->tasks.count + target->cgroups.count;
	return options;
}

int run_open(struct run *run, const struct run_options *options,
	     const struct capture_handlers *handlers)
{
	struct capture_options capture_options =
		capture_options_for(&run->target, options->capture);

	capture_options.program.where = options->where;
	capture_options.program.has_deadline = run->duration;
	if (capture_init(&run->capture, &capture_options, &run->events, handlers))
		return -1;
	target_mark(&run->target, run->capture.program.members);
	array_for_each(task, &run->target.tasks)
		capture_wake_on_exit(&run->capture, task->pidfd);
	return run->events.options.counting ? 0 : probes_attach(&run->capture, &run->target);
}

static void describe_event(struct buffer *text, const struct event *event, bool counting)
{
	buffer_add_text(text, event->name);
	if (event->frequency && !counting)
		buffer_printf(text, " at %lu Hz", event->frequency);
	else if (event->period > 1 && !counting && !strstr(event->name, "period="))
		buffer_printf(text, " every %lu", event->period);
}

static void announce(const struct run *run)
{
	AUTO_FREE char *target = target_describe(&run->target);
	size_t count = run->events.events.count;
	struct buffer events = {};

	for (size_t i = 0; i < MIN(count, MAX_ANNOUNCED_EVENTS); i++) {
		buffer_add_text(&events, i ? ", " : "");
		describe_event(&events, &run->events.events.items[i], run->events.options.counting);
	}
	if (count > MAX_ANNOUNCED_EVENTS)
		buffer_printf(&events, " and %zu more", count - MAX_ANNOUNCED_EVENTS);
	log_note("tracing %s: %s%s", target, buffer_text(&events),
		 run->duration || run->target.command.argv ? "" : "; Ctrl-C ends it");
	free(events.data);
}

static void stop_capture(void *capture)
{
	capture_stop(capture);
}

int run_start(struct run *run)
{
	stop_catch_signals();
	capture_start(&run->capture, run->duration);
	stop_set_hook(stop_capture, &run->capture);
	announce(run);
	return run->target.command.pid ? command_release(&run->target.command) : STATUS_OK;
}

bool run_wait(struct run *run, u64 time)
{
	/* Exits wake us. A removed cgroup, a thread and a descendant have to be asked about. */
	bool was_woken = capture_wait(&run->capture, MIN(time, run->next_check));

	if (was_woken || run_now(run) >= run->next_check) {
		run->next_check = run_now(run) + CHECK_EVERY_NS;
		run->has_failed |= capture_follow_hotplug(&run->capture) ||
				   probes_follow_threads(&run->capture, &run->target);
		run->target_has_gone = target_is_gone(&run->target);
	}
	return !run->target_has_gone && !run->has_failed && !stop_requested() &&
	       !capture_has_stopped(&run->capture);
}

int run_finish(struct run *run)
{
	capture_finish(&run->capture);
	if (run->has_failed)
		return STATUS_FAILED;
	return run->target.command.pid && run->target_has_gone && !stop_requested() ?
		       command_wait(&run->target.command) :
		       STATUS_OK;
}

void run_deinit(struct run *run)
{
	stop_set_hook(NULL, NULL);
	capture_deinit(&run->capture);
	target_deinit(&run->target);
	event_list_deinit(&run->events);
}
