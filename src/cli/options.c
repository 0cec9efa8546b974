#include "cli/options.h"

#include <getopt.h>

#include "base/log.h"
#include "base/parse.h"
#include "base/suggest.h"
#include "cli/settle.h"

#define DEFAULT_STACK_BYTES (256 * KIB)
#define MAX_STACK_BYTES MIB
#define DEFAULT_FRAMES 1024
#define MAX_FRAMES 65536
#define MAX_RING_BYTES (1024 * MIB)
#define MIN_INTERVAL_NS (10 * NS_PER_MS)

#define SAMPLING COMMANDS_THAT_SAMPLE
#define LIVE LIVE_COMMANDS
#define WRITING COMMANDS_THAT_WRITE
#define CHOOSING (SAMPLING | COMMAND_REPORT)
#define ANY (~0U)

enum {
	OPTION_CHILDREN = 256,
	OPTION_CGROUP,
	OPTION_MEM_SOURCE,
	OPTION_LDLAT,
	OPTION_MIN_BLOCK,
	OPTION_WAKERS,
	OPTION_QUERIES,
	OPTION_TYPES,
	OPTION_SITES,
	OPTION_DEBUGINFOD,
	OPTION_LINES,
	OPTION_UNWIND,
	OPTION_STACK_SIZE,
	OPTION_STACK_DEPTH,
	OPTION_BUFFER,
	OPTION_FORMAT,
	OPTION_SUMMARY,
	OPTION_BY,
	OPTION_WHERE,
	OPTION_FOCUS,
	OPTION_IGNORE,
	OPTION_COMM,
	OPTION_FROM,
	OPTION_TO,
	OPTION_DIFF,
	OPTION_SCALE,
	OPTION_VERBOSE,
	OPTION_VERSION,
};

static const struct known_option {
	const char *name;
	int key; /* also the short form, if it is a letter */
	bool takes_value;
	u32 commands;
} known_options[] = {
	{ "pid", 'p', true, LIVE | COMMAND_REPORT },
	{ "tid", 't', true, LIVE | COMMAND_REPORT },
	{ "children", OPTION_CHILDREN, false, LIVE },
	{ "cgroup", OPTION_CGROUP, true, LIVE },
	{ "all", 'a', false, LIVE },
	{ "event", 'e', true, LIVE | COMMAND_REPORT },
	{ "freq", 'F', true, SAMPLING },
	{ "period", 'c', true, SAMPLING },
	{ "mem-source", OPTION_MEM_SOURCE, true, SAMPLING },
	{ "ldlat", OPTION_LDLAT, true, SAMPLING },
	{ "min-block", OPTION_MIN_BLOCK, true, SAMPLING },
	{ "wakers", OPTION_WAKERS, false, SAMPLING },
	{ "queries", OPTION_QUERIES, false, SAMPLING },
	{ "types", OPTION_TYPES, false, SAMPLING },
	{ "sites", OPTION_SITES, false, SAMPLING },
	{ "debuginfod", OPTION_DEBUGINFOD, false, SAMPLING | COMMAND_REPORT },
	{ "stacks", 'g', false, COMMAND_RECORD },
	{ "lines", OPTION_LINES, false, SAMPLING | COMMAND_REPORT },
	{ "unwind", OPTION_UNWIND, true, COMMAND_RECORD },
	{ "stack-size", OPTION_STACK_SIZE, true, COMMAND_RECORD },
	{ "stack-depth", OPTION_STACK_DEPTH, true, COMMAND_RECORD },
	{ "buffer", OPTION_BUFFER, true, LIVE },
	{ "duration", 'd', true, LIVE },
	{ "interval", 'I', true, COMMAND_STAT },
	{ "output", 'o', true, WRITING | COMMAND_STAT },
	{ "format", OPTION_FORMAT, true, WRITING | COMMAND_STAT },
	{ "by", OPTION_BY, true, CHOOSING | COMMAND_STAT },
	{ "where", OPTION_WHERE, true, CHOOSING },
	{ "focus", OPTION_FOCUS, true, CHOOSING },
	{ "ignore", OPTION_IGNORE, true, CHOOSING },
	{ "comm", OPTION_COMM, true, COMMAND_REPORT },
	{ "from", OPTION_FROM, true, COMMAND_REPORT },
	{ "to", OPTION_TO, true, COMMAND_REPORT },
	{ "diff", OPTION_DIFF, true, COMMAND_REPORT },
	{ "scale", OPTION_SCALE, true, COMMAND_REPORT },
	{ "summary", OPTION_SUMMARY, true, COMMAND_RECORD },
	{ "verbose", OPTION_VERBOSE, false, LIVE },
	{ "help", 'h', false, ANY },
	{ "version", OPTION_VERSION, false, ANY },
};

_Static_assert(ARRAY_SIZE(known_options) <= 64, "`given` has a bit for each option");

bool options_has(const struct options *options, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++) {
		if (streq(known_options[i].name, name))
			return options->given >> i & 1;
	}
	return false;
}

/* One option's value, with the option's name as the user typed it. */
struct argument {
	const char *flag, *text;
};

static int take_number(const struct argument *argument, u64 most, u64 *value)
{
	if (!parse_u64(argument->text, value) || !*value || *value > most)
		return log_error("bad value '%s' for %s: give a whole number from 1 to %lu",
				 argument->text, argument->flag, most);
	return 0;
}

static int take_duration(const struct argument *argument, u64 least, u64 *ns)
{
	if (!parse_duration(argument->text, ns))
		return log_error("bad time '%s' for %s: write it as 10, 1.5s, 500ms or 2m",
				 argument->text, argument->flag);
	if (*ns < least)
		return log_error("the time '%s' is too short for %s: give at least %g ms",
				 argument->text, argument->flag, (double)least / NS_PER_MS);
	return 0;
}

static int take_moment(const struct argument *argument, struct moment *moment)
{
	if (!moment_parse(argument->text, moment))
		return log_error(
			"bad time '%s' for %s: write it as 90s (from the first sample), -5m (before now), 15:29:05, 2027-01-02T15:29:05Z or Unix seconds",
			argument->text, argument->flag);
	return 0;
}

static int take_size(const struct argument *argument, u64 most, u64 *bytes)
{
	if (!parse_size(argument->text, bytes) || *bytes < 4 * KIB || *bytes > most)
		return log_error("bad size '%s' for %s: give from 4K to %luM", argument->text,
				 argument->flag, most / MIB);
	return 0;
}

static int take_scale(const struct argument *argument, struct base_scale *scale)
{
	*scale = (struct base_scale){ .to_total = streq(argument->text, "total") };
	if (!scale->to_total && !parse_factor(argument->text, &scale->factor))
		return log_error(
			"bad value '%s' for %s: give 'total', or a factor such as 2 or 0.5",
			argument->text, argument->flag);
	return 0;
}

/* Spaces and newlines separate too, so that the output of pidof and pgrep can be passed. */
static int take_ids(const struct argument *argument, struct ids *ids)
{
	AUTO_FREE char *list = xstrdup(argument->text);
	size_t before = ids->all.count;
	char *rest;
	u64 id;

	for (const char *item = strtok_r(list, ", \n", &rest); item;
	     item = strtok_r(NULL, ", \n", &rest)) {
		if (!parse_u64(item, &id) || !id || id > INT32_MAX)
			return log_error(
				"bad id '%s' for %s: give numbers as 'ps' shows them, such as 812,840",
				item, argument->flag);
		array_push(&ids->all, id);
	}
	if (ids->all.count == before)
		return log_error("%s was given no id: is the process running?", argument->flag);
	return 0;
}

/* `choices` has a bar after each word. Returns the word's index. */
static int take_choice(const struct argument *argument, const char *choices)
{
	size_t length = strlen(argument->text);
	int index = 0;

	for (const char *word = choices; *word; word = strchr(word, '|') + 1, index++) {
		if (!strncmp(word, argument->text, length) && word[length] == '|')
			return index;
	}
	return log_error("bad value '%s' for %s: use %.*s", argument->text, argument->flag,
			 (int)strlen(choices) - 1, choices);
}

static int apply_choice(struct options *options, int key, const struct argument *argument)
{
	int choice =
		take_choice(argument, key == OPTION_UNWIND ? "dwarf|fp|" : "auto|hardware|timer|");

	if (choice < 0)
		return -1;
	if (key == OPTION_UNWIND)
		options->naming.stack_mode = choice ? STACKS_WALK : STACKS_COPY;
	else
		options->run.event.memory_choice = choice;
	return 0;
}

static void apply_text(struct options *options, int key, const char *text)
{
	if (key == 'e' && options->command == COMMAND_REPORT)
		array_push(&options->filter.events.all, text);
	else if (key == 'e')
		array_push(&options->run.events, text);
	else if (key == OPTION_COMM)
		array_push(&options->filter.comms.all, text);
	else if (key == OPTION_CGROUP)
		array_push(&options->run.target.cgroups, text);
	else if (key == 'o')
		array_push(&options->outputs,
			   (struct writer_options){ .path = streq(text, "-") ? NULL : text });
	else if (key == OPTION_FOCUS)
		array_push(&options->filter.focus.all, text);
	else if (key == OPTION_IGNORE)
		array_push(&options->filter.ignore.all, text);
	else if (key == OPTION_SUMMARY)
		options->summary_path = text;
	else
		options->diff_base = text;
}

static int apply_value(struct options *options, int key, const struct argument *argument)
{
	struct run_options *run = &options->run;

	switch (key) {
	case 'p':
		return take_ids(argument, &run->target.pids);
	case 't':
		return take_ids(argument, &run->target.tids);
	case 'F':
		return take_number(argument, NS_PER_SEC, &run->event.frequency);
	case 'c':
		return take_number(argument, INT64_MAX, &run->event.period);
	case 'd':
		return take_duration(argument, NS_PER_US, &run->duration);
	case 'I':
		return take_duration(argument, MIN_INTERVAL_NS, &options->interval);
	case OPTION_LDLAT:
		return take_number(argument, UINT16_MAX, &run->event.min_latency);
	case OPTION_MIN_BLOCK:
		return take_duration(argument, 0, &run->capture.program.min_block_ns);
	case OPTION_STACK_SIZE:
		return take_size(argument, MAX_STACK_BYTES, &run->capture.program.stack_bytes);
	case OPTION_STACK_DEPTH:
		return take_number(argument, MAX_FRAMES, &options->naming.max_frames);
	case OPTION_BUFFER:
		return take_size(argument, MAX_RING_BYTES, &run->capture.ring_size);
	case OPTION_MEM_SOURCE:
	case OPTION_UNWIND:
		return apply_choice(options, key, argument);
	case OPTION_FORMAT:
		return (options->format = format_by_name(argument->text)) ? 0 : -1;
	case OPTION_BY:
		return grouping_parse(&options->by, argument->text);
	case OPTION_WHERE:
		return where_parse(&options->filter.where, argument->text);
	case OPTION_SCALE:
		return take_scale(argument, &options->scale);
	case OPTION_FROM:
		return take_moment(argument, &options->filter.range.from);
	case OPTION_TO:
		return take_moment(argument, &options->filter.range.to);
	default:
		apply_text(options, key, argument->text);
		return 0;
	}
}

static void apply_flag(struct options *options, int key)
{
	options->run.target.all |= key == 'a';
	options->run.target.children |= key == OPTION_CHILDREN;
	options->run.capture.program.verbose |= key == OPTION_VERBOSE;
	options->naming.lines |= key == OPTION_LINES;
	options->naming.queries |= key == OPTION_QUERIES;
	options->run.capture.program.wakers |= key == OPTION_WAKERS;
	options->naming.types |= key == OPTION_TYPES;
	options->naming.sites |= key == OPTION_SITES;
	options->naming.debuginfod |= key == OPTION_DEBUGINFOD;
	options->help |= key == 'h';
	options->version |= key == OPTION_VERSION;
	if (key == 'g' && !options->naming.stack_mode)
		options->naming.stack_mode = STACKS_COPY;
}

static int apply(struct options *options, int key, bool is_long)
{
	const struct known_option *option = known_options;

	while (option->key != key)
		option++;

	AUTO_FREE char *flag = is_long ? xasprintf("--%s", option->name) : xasprintf("-%c", key);

	if (!(option->commands & options->command))
		return log_error("%s does not apply to 'tgprof %s': see 'tgprof %s --help'", flag,
				 options->command_name, options->command_name);
	options->given |= (u64)1 << (option - known_options);
	if (option->takes_value)
		return apply_value(options, key, &(struct argument){ flag, optarg });
	apply_flag(options, key);
	return 0;
}

static int reject(const char *word, bool lacks_value)
{
	AUTO_FREE char *typed = after_prefix(word, "--") || !optopt ?
					xstrndup(word, strcspn(word, "=")) :
					xasprintf("-%c", optopt);
	struct suggestions near = { .typed = typed };

	if (lacks_value)
		return log_error("%s needs a value: see 'tgprof --help'", typed);
	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++) {
		AUTO_FREE char *name = xasprintf("--%s", known_options[i].name);

		if (streq(name, typed))
			return log_error("%s takes no value", typed);
		suggest_offer(&near, name);
	}
	return log_error("unknown option '%s': %s", typed,
			 suggest_text(&near, "see 'tgprof --help'"));
}

static int read_options(struct options *options, int argc, char **argv)
{
	struct option longs[ARRAY_SIZE(known_options) + 1] = {};
	char shorts[2 * ARRAY_SIZE(known_options) + 3], *next = shorts;

	/* A command's own options must not be taken for ours. */
	next = stpcpy(next, options->command & LIVE ? "+:" : ":");
	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++) {
		const struct known_option *option = &known_options[i];

		longs[i] = (struct option){ option->name, option->takes_value, NULL, option->key };
		if (option->key < OPTION_CHILDREN) {
			*next++ = (char)option->key;
			next = stpcpy(next, option->takes_value ? ":" : "");
		}
	}
	for (int key, index = -1; (key = getopt_long(argc, argv, shorts, longs, &index)) != -1;
	     index = -1) {
		if (key == '?' || key == ':')
			return reject(argv[optind - 1], key == ':');
		if (apply(options, key, index >= 0))
			return -1;
	}
	options->operands = argv + optind;
	return 0;
}

int options_parse(struct options *options, int argc, char **argv)
{
	options->run.capture.program.stack_bytes = DEFAULT_STACK_BYTES;
	options->naming.max_frames = DEFAULT_FRAMES;
	if (read_options(options, argc, argv))
		return -1;
	if (options->help || options->version)
		return 0;
	return options_settle(options);
}

void options_deinit(struct options *options)
{
	free(options->run.target.pids.all.items);
	free(options->run.target.tids.all.items);
	free(options->run.target.cgroups.items);
	free(options->run.events.items);
	free(options->outputs.items);
	where_destroy(options->filter.where);
	free(options->filter.focus.all.items);
	free(options->filter.ignore.all.items);
	free(options->filter.comms.all.items);
	free(options->filter.events.all.items);
}
