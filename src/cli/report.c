/* tgprof report: saved or piped samples, in any format. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/missing.h"
#include "format/writers.h"
#include "resolve/annotator.h"

struct report {
	struct writers writers;
	struct catalog events;
	struct filter filter;
	struct annotator *annotator; /* before the filter, if lines or debug files are wanted */
};

static bool is_standard_input(const char *path)
{
	return streq(path, "-");
}

static int stat_input(const char *path, struct stat *status)
{
	return is_standard_input(path) ? fstat(STDIN_FILENO, status) : stat(path, status);
}

static bool is_output(const struct stat *input, const char *output_path)
{
	struct stat output;

	if (output_path ? stat(output_path, &output) : fstat(STDOUT_FILENO, &output))
		return false;
	return S_ISREG(input->st_mode) && input->st_dev == output.st_dev &&
	       input->st_ino == output.st_ino;
}

/* Before anything is written, so that a mistyped name costs no file. */
static int check_input(const char *path, const struct options *options)
{
	struct stat input;

	if (is_standard_input(path) && isatty(STDIN_FILENO))
		return log_error(
			"no samples to read: name a file that 'tgprof -o FILE.json' wrote, or pipe them in");
	if (stat_input(path, &input) ||
	    (!is_standard_input(path) && faccessat(AT_FDCWD, path, R_OK, AT_EACCESS)))
		return log_error("cannot read %s: %s", path, strerror(errno));
	if (S_ISDIR(input.st_mode) && fs_exists("%s/data", path))
		return log_error(
			"cannot read %s: it is a directory; if 'perf record --threads' wrote it, try 'perf inject -i %s -o - | tgprof report'",
			path, path);
	if (S_ISDIR(input.st_mode))
		return log_error("cannot read %s: it is a directory", path);
	array_for_each(output, &options->outputs) {
		if (is_output(&input, output->path))
			return log_error(
				"%s is both the input and the output: write to another file", path);
	}
	return 0;
}

static int read_file(struct report *report, const char *path, struct sink *sink)
{
	int fd = is_standard_input(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	struct input input;

	if (fd < 0)
		return log_error("cannot read %s: %s", path, strerror(errno));

	int result = input_open(&input, fd, is_standard_input(path) ? "standard input" : path);

	if (report->annotator)
		sink = annotator_sink(report->annotator);
	if (!result)
		result = inputs_read(&input, &report->events, sink);
	input_close(&input);
	return result;
}

static void on_first_interrupt(int signal UNUSED)
{
}

/* In `tgprof -p PID | tgprof report`, Ctrl-C is meant for the first, whose end is then ours. */
static void let_the_writer_finish(void)
{
	struct stat input;

	if (!fstat(STDIN_FILENO, &input) && S_ISFIFO(input.st_mode))
		sigaction(SIGINT,
			  &(struct sigaction){ .sa_handler = on_first_interrupt,
					       .sa_flags = SA_RESTART | SA_RESETHAND },
			  NULL);
}

/* A key that nothing has is refused, unless it is in an expression that chose something. */
static int check_keys(const struct filter *filter, const char *name)
{
	AUTO_FREE char *source = xasprintf("from %s", name);

	array_for_each(use, &filter->missing.all) {
		bool is_in_where = use->position;

		if (is_in_where ? !filter->seen : !filter->passed)
			continue;
		report_missing_key(use, source, &filter->field_names);
		if (!is_in_where || !filter->passed)
			return -1;
	}
	return 0;
}

/* Returns an exit status. */
static int read_side(struct report *report, const struct options *options, enum side side,
		     const char *const *paths)
{
	const char *name = side == SIDE_BASE ? "the base" : "the input";
	struct filter *filter = &report->filter;

	filter_deinit(filter);
	filter_init(filter, &options->filter, &report->writers.sink);
	writers_choose_side(&report->writers, side);
	for (; *paths; paths++) {
		if (is_standard_input(*paths))
			let_the_writer_finish();
		if (read_file(report, *paths, &filter->sink))
			return STATUS_FAILED;
	}
	if (check_keys(filter, name))
		return STATUS_BAD_USAGE;
	if (!filter->seen)
		log_note("%s has no samples", name);
	else if (!filter->passed)
		log_note("the filters match none of the %lu samples of %s", filter->seen, name);
	if (filter->lost)
		log_note("%lu samples were lost when %s was recorded", filter->lost, name);
	return STATUS_OK;
}

/* An input with no samples at all has been reported already, and is no error. */
static int check_lengths(const struct writers *writers)
{
	array_for_each(writer, &writers->all) {
		bool has_samples = false, has_lengths = false;

		array_for_each(event, &writer->context.profile.events) {
			has_samples |= event->samples[SIDE_MAIN] != 0;
			has_lengths |= event->label && event_has_lengths(event->label);
		}
		if (writer->options.format->needs_lengths && has_samples && !has_lengths) {
			report_missing_lengths(writer->options.format->name, "from the input");
			return STATUS_BAD_USAGE;
		}
	}
	return STATUS_OK;
}

static bool is_regular_file(const char *path)
{
	struct stat input;

	return !stat_input(path, &input) && S_ISREG(input.st_mode);
}

/* Returns an exit status. */
static int write_report(struct report *report, struct options *options, const char *const *paths)
{
	const char *const base[] = { options->diff_base, NULL };
	bool are_regular = true;

	if (*base && check_input(*base, options))
		return STATUS_FAILED;
	for (const char *const *path = paths; *path; path++) {
		if (*base && is_standard_input(*base) && is_standard_input(*path)) {
			log_note(
				"standard input cannot be both the base and the input: name a file");
			return STATUS_BAD_USAGE;
		}
		if (check_input(*path, options))
			return STATUS_FAILED;
		are_regular &= is_regular_file(*path);
	}
	/* What comes through a pipe cannot be read again, so it is saved as it comes. */
	array_for_each(output, &options->outputs)
		output->appears_whole = are_regular;
	if (writers_open(&report->writers, options->outputs.items, options->outputs.count))
		return STATUS_FAILED;

	int status = *base ? read_side(report, options, SIDE_BASE, base) : STATUS_OK;

	if (!status)
		status = read_side(report, options, SIDE_MAIN, paths) ?:
				 check_lengths(&report->writers);
	if (!status && writers_finish(&report->writers))
		status = STATUS_FAILED;
	return status;
}

static bool wants_lines(const struct options *options)
{
	struct key_uses uses = filter_key_uses(&options->filter);
	bool wanted = options->naming.lines;

	array_for_each(use, &uses.all)
		wanted |= use->selector->key->need == NEEDS_LINES;
	free(uses.all.items);
	return wanted;
}

int report_command(struct options *options)
{
	static const char *const standard_input[] = { "-", NULL };
	const char *const *paths = (const char *const *)options->operands;

	signal(SIGPIPE, SIG_IGN);

	struct downloads *downloads = options->naming.debuginfod ? downloads_create(false) : NULL;

	if (options->naming.debuginfod && !downloads)
		return STATUS_BAD_USAGE;

	AUTO_FREE struct report *report = xcalloc(1, sizeof(*report));

	if (wants_lines(options) || downloads)
		report->annotator =
			annotator_create(&report->filter.sink, wants_lines(options), downloads);

	int status = write_report(report, options, *paths ? paths : standard_input);

	if (report->annotator && (!status || options->naming.lines))
		annotator_report(report->annotator);
	annotator_destroy(report->annotator);
	downloads_destroy(downloads);
	filter_deinit(&report->filter);
	writers_deinit(&report->writers);
	catalog_deinit(&report->events);
	return status;
}
