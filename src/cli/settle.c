#include "cli/settle.h"

#include "base/log.h"
#include "cli/outputs.h"

static int check_target(struct options *options)
{
	struct target_options *target = &options->run.target;
	char **operands = options->operands;

	if (operands[0] && !streq(operands[-1], "--"))
		return log_error(
			"unexpected '%s': put -- before a command to run, or -p before a pid",
			operands[0]);
	target->command = operands[0] ? operands : NULL;

	int kinds = !!target->pids.all.count + !!target->tids.all.count + !!target->cgroups.count +
		    target->all + !!target->command;

	if (!kinds)
		return log_error("no target: give -p PID, -t TID, --cgroup PATH, -a or -- COMMAND");
	if (kinds > 1)
		return log_error(
			"more than one kind of target: choose one of -p, -t, --cgroup, -a and -- COMMAND");
	if (target->children && !target->pids.all.count && !target->command)
		return log_error(
			"--children goes with -p: a cgroup and -a include children already");
	return 0;
}

static void settle_filter(struct options *options)
{
	const struct target_options *ids = &options->run.target;

	options->filter.by = &options->by;
	/* Live, the ids name the target, which may have children too. */
	if (options->command != COMMAND_REPORT)
		return;
	options->filter.pids = ids->pids.all.items;
	options->filter.pid_count = ids->pids.all.count;
	options->filter.tids = ids->tids.all.items;
	options->filter.tid_count = ids->tids.all.count;
}

static bool has_frame_filter(const struct options *options)
{
	return options->filter.focus.all.count || options->filter.ignore.all.count;
}

/* Whether the outputs would be the same if the kernel added each event's calls up. */
static bool wants_only_lengths(const struct options *options)
{
	array_for_each(output, &options->outputs) {
		if (!output->format->takes_totals)
			return false;
	}
	if (options->by.count > (grouping_has(&options->by, "event") ? 1 : 0))
		return false;
	/* The other filters that a run can have take stacks. */
	return options->command == COMMAND_RECORD && !options->filter.where &&
	       !options->naming.stack_mode && !options->naming.queries;
}

/* A key implies what records it. */
static void settle_sampling(struct options *options)
{
	struct run_options *run = &options->run;
	struct key_uses uses = filter_key_uses(&options->filter);
	bool needs_stacks = has_frame_filter(options);

	if (!run->events.count)
		array_push(&run->events, "cpu-clock");
	array_for_each(text, &run->events)
		needs_stacks |= event_text_has_allocations(*text);
	array_for_each(output, &options->outputs)
		needs_stacks |= output->format->needs_stacks;
	array_for_each(use, &uses.all) {
		enum key_need need = use->selector->key->need;

		needs_stacks |= need == NEEDS_STACKS;
		options->naming.lines |= need == NEEDS_LINES;
		options->naming.queries |= key_needs_queries(use->selector->key);
		options->naming.types |= need == NEEDS_TYPES;
		options->naming.sites |= need == NEEDS_SITES;
		run->capture.program.wakers |= need == NEEDS_WAKERS;
		run->capture.program.record_cgroup |= need == NEEDS_CGROUP;
	}
	free(uses.all.items);
	if (needs_stacks && !options->naming.stack_mode)
		options->naming.stack_mode = STACKS_COPY;
	run->where = options->filter.where;
	run->capture.program.stack_mode = options->naming.stack_mode;
	if (options->naming.sites && !options->naming.stack_mode)
		run->capture.program.stack_mode = STACKS_COPY;
	run->capture.program.queries = options->naming.queries;
	run->capture.program.types = options->naming.types;
	run->capture.program.sites = options->naming.sites;
	run->capture.program.adds_up_lengths = wants_only_lengths(options);
	run->event.stacks = options->naming.stack_mode != STACKS_OFF;
	run->event.queries = options->naming.queries;
}

/* What depends on the events is checked in applicable.c, once they are known. */
static int check_combinations(const struct options *options)
{
	if (options_has(options, "stack-depth") && !options->naming.stack_mode)
		return log_error("--stack-depth applies only to call stacks: add -g");
	if (options_has(options, "stack-size") && !options->naming.stack_mode)
		return log_error("--stack-size applies only to call stacks: add -g");
	if (options_has(options, "stack-size") && options->naming.stack_mode == STACKS_WALK)
		return log_error(
			"--stack-size does not apply to --unwind fp, which copies no stack");
	if (options_has(options, "buffer") && options->command == COMMAND_STAT &&
	    !options->by.count)
		return log_error("--buffer applies to 'tgprof stat' only with --by thread");
	if (options_has(options, "scale") && !options->diff_base)
		return log_error(
			"--scale applies only to the base of a comparison: add --diff BASE");
	if (range_is_empty(&options->filter.range))
		return log_error("--to must be later than --from");
	return 0;
}

static int check_operands(struct options *options)
{
	char **extra = options->operands;

	if (options->command & LIVE_COMMANDS)
		return check_target(options);
	if (options->command == COMMAND_LIST && *extra)
		extra++;
	if (options->command != COMMAND_REPORT && *extra)
		return log_error("unexpected '%s': see 'tgprof %s --help'", *extra,
				 options->command_name);
	return 0;
}

int options_settle(struct options *options)
{
	if (outputs_settle(options))
		return -1;
	settle_filter(options);
	if (options->command & COMMANDS_THAT_SAMPLE)
		settle_sampling(options);
	return check_operands(options) ?: check_combinations(options);
}
