#include "cli/missing.h"

#include "base/log.h"

#define MAX_FIELDS_SHOWN 40

static const char *const how_to_record[] = {
	[NEEDS_STACKS] = "record with -g",
	[NEEDS_LINES] = "record with --lines, where the programs have debug information",
	[NEEDS_CGROUP] = "record with --cgroup or -a",
	[NEEDS_QUERIES] = "record with --queries",
	[NEEDS_WAKERS] = "record off-cpu with --wakers",
	[NEEDS_TYPES] = "record mem_loads or mem_stores with --types",
	[NEEDS_SITES] = "record an event that has data addresses with --sites",
	[NEEDS_ADDRESS] = "it needs data addresses, from an event such as mem_loads or page-faults",
	[NEEDS_MEMORY_EVENT] = "record mem_loads or mem_stores",
	[NEEDS_MEMORY_HARDWARE] = "record mem_loads or mem_stores on PEBS or IBS",
	[NEEDS_MEMORY_TIMER] = "record mem_loads or mem_stores on the timer",
};

static void add_what_exists(struct buffer *out, const char *typed, const struct pool *fields)
{
	struct suggestions near = { .typed = typed };

	selector_suggest_keys(&near);
	for (u32 i = 0; i < fields->all.count; i++)
		suggest_offer(&near, pool_get(fields, i));
	if (near.count)
		buffer_printf(out, "%s ", suggest_text(&near, ""));
	for (u32 i = 0; i < MIN(fields->all.count, MAX_FIELDS_SHOWN); i++)
		buffer_printf(out, "%s%s", i ? ", " : "the fields are ",
			      (const char *)pool_get(fields, i));
	if (fields->all.count > MAX_FIELDS_SHOWN)
		buffer_add_text(out, " and more");
	buffer_add_text(out, fields->all.count ? "; the keys are " : "the keys are ");
	selector_list_keys(out);
}

void report_missing_key(const struct key_use *use, const char *source, const struct pool *fields)
{
	const struct selector *selector = use->selector;
	const char *field = selector_field(selector);
	struct buffer text = {};

	if (use->position)
		buffer_printf(&text, "'%s', at position %u of --where,", selector->name,
			      use->position);
	else
		buffer_printf(&text, "--by %s", selector->name);
	buffer_printf(&text, " does not apply, since no sample %s has that key%s", source,
		      field ? " or field: " : "");
	if (field)
		add_what_exists(&text, field, fields);
	else if (selector->key->need)
		buffer_printf(&text, ": %s", how_to_record[selector->key->need]);
	if (selector->key->need == NEEDS_WAKERS && key_needs_queries(selector->key))
		buffer_add_text(&text, " and --queries");
	log_note("%s", buffer_text(&text));
	free(text.data);
}

void report_missing_lengths(const char *format, const char *source)
{
	log_note(
		"a %s shows lengths, and no sample %s has one: record call:FILE:FUNCTION, syscall:NAME or off-cpu, or use --format table",
		format, source);
}
