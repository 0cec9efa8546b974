/* tgprof record: streams samples. */
#include <errno.h>
#include <stdio.h>

#include "base/claim.h"
#include "base/log.h"
#include "cli/applicable.h"
#include "cli/commands.h"
#include "session/summary.h"

#define PROGRESS_EVERY_NS (90 * NS_PER_MS)

struct recording {
	struct sampler sampler;
	struct writer writer;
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
	if (is_same_regular_file(recording->summary.file.fd, recording->writer.output.file.fd))
		return log_error(
			"will not write the summary to '%s': the samples go to that file; choose another path",
			path);
	return 0;
}

/* Nothing is written, and no existing file is touched, until everything else has worked. */
static int open_recording(struct recording *recording, const struct options *options)
{
	int status = prepare_applicable_run(&recording->sampler.run, options);

	if (status)
		return status;
	if (writer_open(&recording->writer, &options->writer))
		return STATUS_FAILED;
	if (options->summary_path && open_summary(recording, options->summary_path))
		return STATUS_FAILED;
	if (sampler_open(&recording->sampler, &options->run, &options->naming,
			 &recording->writer.sink))
		return STATUS_FAILED;
	status = run_start(&recording->sampler.run);
	if (status)
		return status;
	return writer_start(&recording->writer) ? STATUS_FAILED : STATUS_OK;
}

/* What a reader that has left did not take was not wanted, so it is no loss. */
static void count_unwritten(struct recording *recording)
{
	for (size_t i = 0; i < recording->writer.unwritten.count; i++) {
		struct event_tally *tally = resolver_tally(recording->sampler.resolver, i);

		tally->samples -= recording->writer.unwritten.items[i];
		tally->unwritten = recording->writer.output.error == EPIPE ?
					   0 :
					   recording->writer.unwritten.items[i];
	}
}

/* One line, which is written over until `is_over` clears it. */
static void show_progress(const struct sampler *sampler, bool is_over)
{
	u64 elapsed = run_now(&sampler->run) - sampler->run.capture.program.control->started_at,
	    samples = 0;

	for (size_t i = 0; i < sampler->run.events.events.count; i++)
		samples += resolver_tally(sampler->resolver, i)->samples;
	if (!is_over)
		fprintf(stderr, "tgprof: %.1f of %g s, %lu samples", (double)elapsed / NS_PER_SEC,
			(double)sampler->run.duration / NS_PER_SEC, samples);
	fputs("\033[K\r", stderr);
}

static int record(struct recording *recording)
{
	struct sampler *sampler = &recording->sampler;
	bool shows_progress =
		sampler->run.duration && recording->writer.output.path && isatty(STDERR_FILENO);
	u64 progress_due = 0;

	capture_wake_on_hangup(&sampler->run.capture, recording->writer.output.file.fd);
	while (sampler_step(sampler)) {
		if (sampler_is_caught_up(sampler))
			writer_flush(&recording->writer);
		if (output_has_ended(&recording->writer.output))
			break;
		if (shows_progress && run_now(&sampler->run) >= progress_due) {
			progress_due = run_now(&sampler->run) + PROGRESS_EVERY_NS;
			show_progress(sampler, false);
		}
	}
	if (shows_progress)
		show_progress(sampler, true);

	int status = sampler_finish(sampler);
	const struct program *program = &sampler->run.capture.program;

	writer_set_span(&recording->writer,
			resolver_wall_time(sampler->resolver, program->control->started_at),
			sampler->elapsed);
	if (writer_finish(&recording->writer))
		status = STATUS_FAILED;
	count_unwritten(recording);
	summary_print(sampler);
	if (recording->has_summary) {
		summary_add_json(sampler, &recording->summary.buffer);
		if (output_close(&recording->summary))
			status = STATUS_FAILED;
	}
	return status;
}

int record_command(struct options *options)
{
	AUTO_FREE struct recording *recording = xcalloc(1, sizeof(*recording));
	int status = open_recording(recording, options) ?: record(recording);

	sampler_deinit(&recording->sampler);
	writer_deinit(&recording->writer);
	if (recording->has_summary)
		output_discard(&recording->summary);
	return status;
}
