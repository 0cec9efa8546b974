#include "cli/inputs.h"

#include "base/log.h"
#include "format/folded_input.h"
#include "format/json_input.h"
#include "perfdata/perfdata.h"

/* A kind has either the bytes that it starts with, or a function that looks at the input's head. */
static const struct input_kind {
	const char *magic;
	bool (*recognises)(const struct input *input);
	int (*read)(struct input *input, struct catalog *events, struct sink *sink);
	const char *refusal; /* in place of `read`: what the input is, and what to do about it */
} kinds[] = {
	{ .magic = "PERFILE2", .read = perfdata_read },
	{ .magic = "2ELIFREP",
	  .refusal = "a perf.data file in the other byte order, which tgprof does not read" },
	{ .magic = "PERFFILE",
	  .refusal =
		  "a perf.data file in the first format (PERFFILE), which tgprof does not read" },
	{ .magic = "\xff\xfe", .refusal = "UTF-16: convert it with 'iconv -f utf-16 -t utf-8'" },
	{ .magic = "\xfe\xff", .refusal = "UTF-16: convert it with 'iconv -f utf-16 -t utf-8'" },
	{ .recognises = json_input_recognises, .read = json_input_read },
	{ .recognises = folded_input_recognises, .read = folded_input_read },
};

static bool is_of_kind(const struct input *input, const struct input_kind *kind)
{
	if (kind->magic)
		return after_prefix(input->head.data, kind->magic);
	return kind->recognises(input);
}

int inputs_read(struct input *input, struct catalog *events, struct sink *sink)
{
	for (const struct input_kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		if (!is_of_kind(input, kind))
			continue;
		if (kind->refusal)
			return log_error("%s is %s", input->name, kind->refusal);
		return kind->read(input, events, sink);
	}
	return log_error(
		"%s is not a recording: expected the JSON that 'tgprof -o FILE.json' writes, or folded stacks",
		input->name);
}
