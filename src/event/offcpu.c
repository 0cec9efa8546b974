/* off-cpu: the time that threads spend waiting. */
#include "base/log.h"
#include "event/fields.h"
#include "event/names.h"

static enum match parse(struct event_list *list, const char *label, const char *name)
{
	if (!builtin_name_is(name, "off-cpu"))
		return MATCH_NOT_MINE;
	if (list->options.counting)
		return log_error(
			"'%s' cannot be counted: sample it with 'tgprof -e off-cpu --format table'",
			label);
	if (event_list_has_kind(list, &off_cpu_kind))
		return log_error("'%s' is named twice", label);

	struct event *event = event_append(list, label, &off_cpu_kind);

	event_add_encoding(event, NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	array_push(&event->fields, (struct field_layout){ .name = xstrdup("state"),
							  .type = FIELD_TEXT,
							  .offset = FIELD_ABSENT });
	return MATCH_FOUND;
}

static void for_each(struct event_list *list UNUSED, name_visitor *visit, void *context)
{
	visit(context, "off-cpu", "software");
}

static void describe(const struct event *event UNUSED, u32 index, const struct bpf_setup *setup)
{
	setup->settings->has_off_cpu = true;
	setup->settings->off_cpu_event = index;
}

static void decode(struct decoded_fields *out, const struct event *event UNUSED,
		   const struct record *record)
{
	const struct off_cpu_payload *wait = (const void *)(record + 1);

	out->fields.count = 0;
	array_push(&out->fields,
		   field_of_text("state", wait->preempted ? "preempted" : "sleeping"));
}

const struct event_kind off_cpu_kind = {
	.parse = parse,
	.for_each = for_each,
	.attachment = ATTACH_AS_HOOKS,
	.rate = RATE_FIXED,
	.programs = { "on_switch_off_cpu", "sweep_waiting" },
	.describe = describe,
	.decode = decode,
	.unit = UNIT_NS,
	.starts_in_tracing = true,
};
