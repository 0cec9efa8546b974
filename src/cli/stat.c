/* tgprof stat: counts events. */
#include "base/log.h"
#include "cli/applicable.h"
#include "cli/commands.h"
#include "format/counts.h"
#include "session/counter.h"

struct statistics {
	struct counter counter;
	struct output output;
	bool has_output, as_table;
};

static void write_set(void *context, const struct count_set *set)
{
	struct statistics *statistics = context;

	(statistics->as_table ? counts_add_table : counts_add_json)(&statistics->output.buffer,
								    set);
}

static int open_statistics(struct statistics *statistics, const struct options *options)
{
	int status = prepare_applicable_run(&statistics->counter.run, options);

	if (status)
		return status;

	const struct output_options output = { .path = options->outputs.items[0].path,
					       .appears_whole = !options->interval };

	statistics->has_output = true;
	if (output_open(&statistics->output, &output) ||
	    counter_open(&statistics->counter, &options->run))
		return STATUS_FAILED;
	status = run_start(&statistics->counter.run);
	return status ?: output_start(&statistics->output) ? STATUS_FAILED : STATUS_OK;
}

static int count(struct statistics *statistics, u64 interval)
{
	struct counter *counter = &statistics->counter;
	u64 due = interval ? counter->reported_at : UINT64_MAX;

	for (bool goes_on = true; goes_on && !output_has_ended(&statistics->output);) {
		/* Behind a stalled reader, intervals grow longer rather than pile up. */
		due = interval ? MAX(due + interval, run_now(&counter->run)) : due;
		goes_on = counter_run_until(counter, due);
		counter_report(counter, interval, write_set, statistics);
		output_flush(&statistics->output);
	}

	int status = run_finish(&counter->run);

	if (counter->lost_slices)
		log_note(
			"%lu time slices were lost to full buffers, so some threads are undercounted: raise --buffer",
			counter->lost_slices);
	return output_close(&statistics->output) ? STATUS_FAILED : status;
}

int stat_command(struct options *options)
{
	AUTO_FREE struct statistics *statistics = xcalloc(1, sizeof(*statistics));
	const struct grouping *by = &options->by;
	const struct format *format = options->outputs.items[0].format;

	if (format != &json_format && format != &text_format && format != &table_format) {
		log_note("'tgprof stat' cannot write %s: use json or table", format->name);
		return STATUS_BAD_USAGE;
	}
	if (by->count > 1 || (by->count && !grouping_has(by, "thread"))) {
		log_note("'tgprof stat' can split counts only by thread: use --by thread");
		return STATUS_BAD_USAGE;
	}
	statistics->as_table = format != &json_format;
	options->run.event.counting = true;
	options->run.capture.program.count_by_thread = by->count;
	if (!options->run.events.count)
		counter_choose_events(&options->run);

	int status = open_statistics(statistics, options) ?: count(statistics, options->interval);

	counter_deinit(&statistics->counter);
	if (statistics->has_output)
		output_discard(&statistics->output);
	return status;
}
