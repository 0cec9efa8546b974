#include "cli/outputs.h"

#include "base/log.h"

static const struct format *default_format(const struct options *options, const char *path)
{
	const struct format *named = path ? format_for_path(path) : NULL;
	bool wants_rows =
		options->command != COMMAND_STAT && (options->by.count || options->diff_base);

	if (wants_rows && (!named || named == &text_format))
		return &table_format;
	if (named)
		return named;
	return !path && isatty(STDOUT_FILENO) ? &text_format : &json_format;
}

/* Among several outputs, --format is for those whose extension names none. */
static bool takes_given_format(const struct options *options, const char *path)
{
	return options->format && (options->outputs.count == 1 || !path || !format_for_path(path));
}

static int settle_output(const struct options *options, struct writer_options *output)
{
	const char *path = output->path;
	bool is_given = takes_given_format(options, path);

	output->format = is_given ? options->format : default_format(options, path);
	output->by = &options->by;
	output->is_diff = options->diff_base;
	output->scale = options->scale;
	if (path && !is_given && format_is_foreign(path))
		return log_error(
			"the extension of '%s' names a format that tgprof does not write: use one such as .json, .json.zst or .html, or add --format",
			path);
	if (options->command == COMMAND_STAT)
		return 0;
	if (output->is_diff && !output->format->can_diff)
		return log_error("--diff cannot be written as %s: use table, svg or folded",
				 output->format->name);
	if (output->format->is_compressed && !path && isatty(STDOUT_FILENO))
		return log_error("%s is binary, and this is a terminal: add -o FILE",
				 output->format->name);
	return 0;
}

int outputs_settle(struct options *options)
{
	bool uses_format = false, uses_keys = !(options->command & COMMANDS_THAT_WRITE);

	if (options->summary_path && format_is_foreign(options->summary_path))
		return log_error(
			"the extension of '%s' names another format: --summary writes JSON",
			options->summary_path);
	if (options->command == COMMAND_STAT && options->outputs.count > 1)
		return log_error("'tgprof stat' writes one output: give -o once");
	if (!options->outputs.count)
		array_push(&options->outputs, (struct writer_options){});
	array_for_each(output, &options->outputs) {
		if (!output->path && options->run.samples_go_to_stdout)
			return log_error(
				"standard output can take only one output: give -o - once");
		options->run.samples_go_to_stdout |= !output->path;
		if (settle_output(options, output))
			return -1;
		uses_format |= takes_given_format(options, output->path);
		uses_keys |= output->format->finish != NULL;
	}
	if (options->format && !uses_format)
		return log_error(
			"--format applies to none of the outputs, as each has the format of its extension: add -o - for standard output");
	if (options->by.count && !uses_keys)
		return log_error(
			"--by does not apply to %s, which lists every sample: use table, histogram, folded, svg or html",
			options->outputs.items[0].format->name);
	return 0;
}
