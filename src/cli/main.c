#include <fcntl.h>
#include <stdio.h>
#include <version.h>

#include "base/log.h"
#include "base/suggest.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "resolve/annotator.h"

static const struct command_entry {
	const char *name;
	enum subcommand id;
	int (*run)(struct options *options);
} commands[] = {
	{ "record", COMMAND_RECORD, record_command }, { "stat", COMMAND_STAT, stat_command },
	{ "top", COMMAND_TOP, top_command },	      { "report", COMMAND_REPORT, report_command },
	{ "doctor", COMMAND_DOCTOR, doctor_command }, { "list", COMMAND_LIST, list_command },
};

static const struct command_entry *find_command(const char *name)
{
	struct suggestions near = { .typed = name };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (streq(name, commands[i].name))
			return &commands[i];
		suggest_offer(&near, commands[i].name);
	}
	log_note("unknown command '%s': %s", name,
		 suggest_text(&near, "put -- before a command to run, or -p before a pid"));
	return NULL;
}

/* A closed standard stream's number would go to the next file opened, and our output with it. */
static void fill_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY);
	}
}

int main(int argc, char **argv)
{
	bool is_named = argc > 1 && argv[1][0] != '-';
	const struct command_entry *command = is_named ? find_command(argv[1]) : commands;

	if (!command)
		return STATUS_BAD_USAGE;
	if (argc == 1) {
		help_print(COMMAND_RECORD, stderr);
		return STATUS_BAD_USAGE;
	}
	fill_standard_streams();

	struct options options = { .command = command->id, .command_name = command->name };
	int status = STATUS_OK;

	if (options_parse(&options, argc - is_named, argv + is_named) ||
	    (options.naming.debuginfod && downloads_check()))
		status = STATUS_BAD_USAGE;
	else if (options.help)
		help_print(command->id, stdout);
	else if (options.version)
		puts("tgprof " TGPROF_VERSION);
	else
		status = command->run(&options);
	options_deinit(&options);
	return status;
}
