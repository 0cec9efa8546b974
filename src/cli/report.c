/* tgprof report: saved or piped samples, in any format. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/log.h"
#include "cli/commands.h"
#include "format/reader.h"

struct report {
	struct writer writer;
	struct decoder decoder;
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

static int read_file(struct report *report, const char *path)
{
	int fd = is_standard_input(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return log_error("cannot read %s: %s", path, strerror(errno));
	return reader_read(&report->decoder, fd, is_standard_input(path) ? "standard input" : path,
			   &report->filter.sink);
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

static int read_all(struct report *report, const struct options *options, char *const *paths)
{
	if (options->diff_base) {
		filter_init(&report->filter, &options->filter, &report->writer.sink);
		writer_choose_side(&report->writer, SIDE_BASE);
		if (read_file(report, options->diff_base))
			return -1;
		writer_choose_side(&report->writer, SIDE_MAIN);
	}
	filter_init(&report->filter, &options->filter, &report->writer.sink);
	for (; *paths; paths++) {
		if (is_standard_input(*paths))
			let_the_writer_finish();
		if (read_file(report, *paths))
			return -1;
	}
	if (!report->filter.passed)
		log_note(report->filter.seen ? "the filters match none of the %lu samples" :
					       "the input has no samples",
			 report->filter.seen);
	if (report->filter.lost)
		log_note("%lu samples were lost when this was recorded", report->filter.lost);
	return 0;
}

static bool is_regular_file(const char *path)
{
	struct stat input;

	return !(is_standard_input(path) ? fstat(STDIN_FILENO, &input) : stat(path, &input)) &&
	       S_ISREG(input.st_mode);
}

static int write_report(struct report *report, const struct options *options, char *const *paths)
{
	struct writer_options writer = options->writer;

	/* What comes through a pipe cannot be read again, so it is saved as it comes. */
	writer.appears_whole = true;
	if (options->diff_base && check_input(options->diff_base, options->writer.path))
		return -1;
	for (char *const *path = paths; *path; path++) {
		if (check_input(*path, options->writer.path))
			return -1;
		writer.appears_whole &= is_regular_file(*path);
	}
	if (writer_open(&report->writer, &writer) || read_all(report, options, paths))
		return -1;
	return writer_finish(&report->writer);
}

int report_command(struct options *options)
{
	signal(SIGPIPE, SIG_IGN);

	AUTO_FREE struct report *report = xcalloc(1, sizeof(*report));
	int result =
		write_report(report, options,
			     options->operands[0] ? options->operands : (char *[]){ "-", NULL });

	writer_deinit(&report->writer);
	decoder_deinit(&report->decoder);
	return result ? STATUS_FAILED : STATUS_OK;
}
