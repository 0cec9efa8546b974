/* tgprof report: saved or piped samples, in any format. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/inputs.h"

struct report {
	struct writer writer;
	struct catalog events;
	struct filter filter;
};

static bool is_standard_input(const char *path)
{
	return streq(path, "-");
}

/* Before anything is written, so that a mistyped name costs no file. */
static int check_input(const char *path, const char *output_path)
{
	struct stat input, output;

	if (is_standard_input(path) && isatty(STDIN_FILENO))
		return log_error(
			"no samples to read: name a file that 'tgprof -o FILE.json' wrote, or pipe them in");
	if (is_standard_input(path) ?
		    fstat(STDIN_FILENO, &input) :
		    stat(path, &input) || faccessat(AT_FDCWD, path, R_OK, AT_EACCESS))
		return log_error("cannot read %s: %s", path, strerror(errno));
	if (S_ISDIR(input.st_mode))
		return log_error("cannot read %s: it is a directory", path);
	if (S_ISREG(input.st_mode) &&
	    !(output_path ? stat(output_path, &output) : fstat(STDOUT_FILENO, &output)) &&
	    input.st_dev == output.st_dev && input.st_ino == output.st_ino)
		return log_error("%s is both the input and the output: write to another file",
				 path);
	return 0;
}

static int read_file(struct report *report, const char *path, struct sink *sink)
{
	int fd = is_standard_input(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	struct input input;

	if (fd < 0)
		return log_error("cannot read %s: %s", path, strerror(errno));

	int result = input_open(&input, fd, is_standard_input(path) ? "standard input" : path);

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

static const char *how_to_record(enum key key)
{
	if (key == KEY_LINE)
		return "record with --lines, where the programs have debug information";
	if (key == KEY_CGROUP)
		return "record with --cgroup or -a";
	if (key >= KEY_REGION)
		return "record an event that has data addresses, such as mem_loads or page-faults";
	return "keep \"pid\" and \"tid\" when filtering them";
}

/* Returns an exit status. */
static int read_side(struct report *report, const struct options *options, enum side side,
		     const char *const *paths)
{
	const char *name = side == SIDE_BASE ? "the base" : "the input";
	const struct filter *filter = &report->filter;

	filter_init(&report->filter, &options->filter, &report->writer.sink);
	writer_choose_side(&report->writer, side);
	for (; *paths; paths++) {
		if (is_standard_input(*paths))
			let_the_writer_finish();
		if (read_file(report, *paths, &report->filter.sink))
			return STATUS_FAILED;
	}
	if (filter->passed && filter->missing.count) {
		enum key key = filter->missing.keys[0];

		log_note("--by %s does not apply, since no sample from %s has that key: %s",
			 key_names[key], name, how_to_record(key));
		return STATUS_BAD_USAGE;
	}
	if (!filter->seen)
		log_note("%s has no samples", name);
	else if (!filter->passed)
		log_note("the filters match none of the %lu samples of %s", filter->seen, name);
	if (filter->lost)
		log_note("%lu samples were lost when %s was recorded", filter->lost, name);
	return STATUS_OK;
}

static bool is_regular_file(const char *path)
{
	struct stat input;

	return !(is_standard_input(path) ? fstat(STDIN_FILENO, &input) : stat(path, &input)) &&
	       S_ISREG(input.st_mode);
}

/* Returns an exit status. */
static int write_report(struct report *report, const struct options *options,
			const char *const *paths)
{
	const char *const base[] = { options->diff_base, NULL };
	struct writer_options writer = options->writer;

	/* What comes through a pipe cannot be read again, so it is saved as it comes. */
	writer.appears_whole = true;
	if (*base && check_input(*base, writer.path))
		return STATUS_FAILED;
	for (const char *const *path = paths; *path; path++) {
		if (*base && is_standard_input(*base) && is_standard_input(*path)) {
			log_note(
				"standard input cannot be both the base and the input: name a file");
			return STATUS_BAD_USAGE;
		}
		if (check_input(*path, writer.path))
			return STATUS_FAILED;
		writer.appears_whole &= is_regular_file(*path);
	}
	if (writer_open(&report->writer, &writer))
		return STATUS_FAILED;

	int status = *base ? read_side(report, options, SIDE_BASE, base) : STATUS_OK;

	if (!status)
		status = read_side(report, options, SIDE_MAIN, paths);
	if (!status && writer_finish(&report->writer))
		status = STATUS_FAILED;
	return status;
}

int report_command(struct options *options)
{
	static const char *const standard_input[] = { "-", NULL };
	const char *const *paths = (const char *const *)options->operands;

	signal(SIGPIPE, SIG_IGN);

	AUTO_FREE struct report *report = xcalloc(1, sizeof(*report));
	int status = write_report(report, options, *paths ? paths : standard_input);

	writer_deinit(&report->writer);
	catalog_deinit(&report->events);
	return status;
}
