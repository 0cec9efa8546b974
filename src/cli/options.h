/* The command line, parsed and checked. */
#pragma once

#include "format/writer.h"
#include "model/filter.h"
#include "resolve/resolver.h"
#include "session/run.h"

enum subcommand {
	COMMAND_RECORD = 1 << 0,
	COMMAND_STAT = 1 << 1,
	COMMAND_TOP = 1 << 2,
	COMMAND_REPORT = 1 << 3,
	COMMAND_LIST = 1 << 4,
	COMMAND_DOCTOR = 1 << 5,
};

#define COMMANDS_THAT_SAMPLE (COMMAND_RECORD | COMMAND_TOP)
#define LIVE_COMMANDS (COMMANDS_THAT_SAMPLE | COMMAND_STAT)
#define COMMANDS_THAT_WRITE (COMMAND_RECORD | COMMAND_REPORT)

struct options {
	enum subcommand command;
	const char *command_name;
	bool help, version;
	u64 given; /* a bit for each option that was typed */

	struct run_options run;
	struct resolver_options naming;
	ARRAY(struct writer_options) outputs; /* at least one */
	const struct format *format;	      /* of --format */
	struct grouping by;
	struct base_scale scale;
	struct filter_options filter;
	const char *summary_path, *diff_base;
	u64 interval;
	char **operands; /* files for `report`, a pattern for `list` */
};

/* Set `command` and `command_name` in a zeroed struct first. `argv[0]` is skipped. */
int options_parse(struct options *options, int argc, char **argv);
void options_deinit(struct options *options);

/* Whether the option with this long name was typed, in either form. */
bool options_has(const struct options *options, const char *name);
