/* tgprof record: streams samples. */
#include <stdio.h>

#include "base/claim.h"
#include "base/log.h"
#include "cli/applicable.h"
#include "cli/commands.h"
#include "cli/missing.h"
#include "format/writers.h"
#include "session/summary.h"

#define PROGRESS_EVERY_NS (90 * NS_PER_MS)
#define CLEAR_LINE "\033[K\r"

struct recording {
	struct sampler sampler;
	struct filter filter;
	struct writers writers;
	struct output summary;
	bool has_summary;
};

static int open_summary(struct recording *recording, const char *path)
{
	recording->has_summary = true;
	if (output_open(&recording->summary,
			&(struct output_options){ .path = path, .appears_whole = true }))
		return -1;
	/* Both may be standard output, which no claim tells from itself. */
	array_for_each(writer, &recording->writers.all) {
		if (is_same_regular_file(recording->summary.file.fd, writer->output.file.fd))
			return log_error(
				"will not write the summary to '%s': the samples go to that file; choose another path",
				path);
	}
	return 0;
}

static int check_lengths(const struct event_list *events, const struct options *options)
{
	if (event_list_has_calls(events) || event_list_has_kind(events, &off_cpu_kind))
		return STATUS_OK;
	array_for_each(output, &options->outputs) {
		if (output->format->needs_lengths) {
			report_missing_lengths(output->format->name, "of these events");
			return STATUS_BAD_USAGE;
		}
	}
	return STATUS_OK;
}

/* Nothing is written, and no existing file is touched, until everything else has worked. */
static int open_recording(struct recording *recording, const struct options *options)
{
	int status = prepare_applicable_run(&recording->sampler.run, options);

	if (!status)
		status = check_lengths(&recording->sampler.run.events, options);
	if (status)
		return status;
	filter_init(&recording->filter, &options->filter, &recording->writers.sink);
	if (writers_open(&recording->writers, options->outputs.items, options->outputs.count))
		return STATUS_FAILED;
	if (options->summary_path && open_summary(recording, options->summary_path))
		return STATUS_FAILED;
	if (sampler_open(&recording->sampler, &options->run, &options->naming,
			 &recording->filter.sink))
		return STATUS_FAILED;
	status = run_start(&recording->sampler.run);
	if (status)
		return status;
	return writers_start(&recording->writers) ? STATUS_FAILED : STATUS_OK;
}

/* What a reader that has left did not take was not wanted, so it is no loss. */
static void count_unwritten(struct recording *recording)
{
	for (u32 i = 0; i < recording->sampler.run.events.events.count; i++) {
		struct event_tally *tally = resolver_tally(recording->sampler.resolver, i);
		struct unwritten unwritten = writers_unwritten(&recording->writers, i);

		tally->samples -= unwritten.failed + unwritten.unwanted;
		tally->unwritten = unwritten.failed;
	}
}

/* Its "samples" are those that were written. */
static int write_summary(struct recording *recording)
{
	const struct filter *filter = &recording->filter;

	for (u32 i = 0; i < filter->dropped.count; i++)
		resolver_tally(recording->sampler.resolver, i)->samples -= filter->dropped.items[i];
	summary_add_json(&recording->sampler, &recording->summary.buffer);
	return output_close(&recording->summary);
}

/* One line, which is written over until it is cleared. */
static void show_progress(const struct sampler *sampler, const struct options *options)
{
	u64 elapsed = run_now(&sampler->run) - capture_start_time(&sampler->run.capture),
	    samples = 0;
	char count[32];

	for (size_t i = 0; i < sampler->run.events.events.count; i++)
		samples += resolver_tally(sampler->resolver, i)->samples;
	if (options->run.capture.program.adds_up_lengths &&
	    event_list_has_calls(&sampler->run.events))
		strcpy(count, "adding calls up in the kernel");
	else
		snprintf(count, sizeof(count), "%lu samples", samples);
	fprintf(stderr, "tgprof: %.1f of %g s, %s" CLEAR_LINE, (double)elapsed / NS_PER_SEC,
		(double)sampler->run.duration / NS_PER_SEC, count);
}

static int record(struct recording *recording, const struct options *options)
{
	struct sampler *sampler = &recording->sampler;
	bool shows_progress = sampler->run.duration && !options->run.samples_go_to_stdout &&
			      isatty(STDERR_FILENO);
	u64 progress_due = 0;

	if (recording->writers.all.count == 1)
		capture_wake_on_hangup(&sampler->run.capture,
				       recording->writers.all.items[0].output.file.fd);
	while (sampler_step(sampler)) {
		if (sampler_is_caught_up(sampler))
			writers_flush(&recording->writers);
		if (writers_have_ended(&recording->writers))
			break;
		if (shows_progress && run_now(&sampler->run) >= progress_due) {
			progress_due = run_now(&sampler->run) + PROGRESS_EVERY_NS;
			show_progress(sampler, options);
		}
	}
	if (shows_progress)
		fputs(CLEAR_LINE, stderr);

	int status = sampler_finish(sampler);
	u64 start_time = capture_start_time(&sampler->run.capture);

	writers_set_span(&recording->writers, resolver_wall_time(sampler->resolver, start_time),
			 sampler->elapsed);
	if (writers_finish(&recording->writers))
		status = STATUS_FAILED;
	count_unwritten(recording);
	summary_print(sampler);
	filter_print_summary(&recording->filter);
	if (recording->has_summary && write_summary(recording))
		status = STATUS_FAILED;
	return status;
}

int record_command(struct options *options)
{
	AUTO_FREE struct recording *recording = xcalloc(1, sizeof(*recording));
	int status = open_recording(recording, options) ?: record(recording, options);

	sampler_deinit(&recording->sampler);
	filter_deinit(&recording->filter);
	writers_deinit(&recording->writers);
	if (recording->has_summary)
		output_discard(&recording->summary);
	return status;
}
