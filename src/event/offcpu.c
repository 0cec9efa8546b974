/* off-cpu: the time that threads spend waiting. */
#include "base/log.h"
#include "event/fields.h"
#include "event/names.h"
#include "event/syscall.h"

#define MAX_FREQUENCY 1000000

static void add_field(struct event *event, const char *name, enum field_type type)
{
	array_push(&event->fields, (struct field_layout){ .name = xstrdup(name),
							  .type = type,
							  .offset = FIELD_ABSENT });
}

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
	event->has_address = true;
	add_field(event, "state", FIELD_TEXT);
	add_field(event, "syscall", FIELD_TEXT);
	return MATCH_FOUND;
}

static int settle(struct event_list *list UNUSED, struct event *event, const char *modifiers UNUSED)
{
	if (event->frequency > MAX_FREQUENCY)
		return log_error("the rate of '%s' is above %d: plain off-cpu keeps every wait",
				 event->name, MAX_FREQUENCY);
	if (event->frequency)
		add_field(event, "length", FIELD_UNSIGNED);
	return 0;
}

static void for_each(struct event_list *list UNUSED, name_visitor *visit, void *context)
{
	visit(context, "off-cpu", "software");
}

static void describe(const struct event *event, u32 index, const struct bpf_setup *setup)
{
	setup->settings->has_off_cpu = true;
	setup->settings->off_cpu_event = index;
	setup->settings->wait_frequency = event->frequency;
}

static const char *state_of(const struct off_cpu_payload *wait)
{
	if (wait->part == PART_ASLEEP)
		return wait->cause == CAUSE_IO ? "io" : "sleeping";
	if (wait->part == PART_THROTTLED)
		return "throttled";
	return wait->cause == CAUSE_PREEMPTION ? "preempted" : "runqueue";
}

/* A call that is newer than our table is given by its number. */
static struct field syscall_of(const struct off_cpu_payload *wait)
{
	const char *name = syscall_name(wait->syscall);

	if (name || wait->syscall < 0)
		return field_of_text("syscall", name);
	return (struct field){ .name = "syscall", .type = FIELD_SIGNED, .number = wait->syscall };
}

static void decode(struct decoded_fields *out, const struct event *event,
		   const struct record *record)
{
	const struct off_cpu_payload *wait = (const void *)(record + 1);

	out->fields.count = 0;
	array_push(&out->fields, field_of_text("state", state_of(wait)));
	array_push(&out->fields, syscall_of(wait));
	if (event->frequency)
		array_push(&out->fields, (struct field){ .name = "length",
							 .type = FIELD_UNSIGNED,
							 .number = wait->lengths[wait->part] });
}

/* capture/wait_hooks.c chooses its other programs, which depend on the kernel. */
const struct event_kind off_cpu_kind = {
	.parse = parse,
	.settle = settle,
	.for_each = for_each,
	.attachment = ATTACH_AS_HOOKS,
	.rate = RATE_WEIGHTED,
	.programs = { "on_wakeup", "sweep_waiting" },
	.describe = describe,
	.decode = decode,
	.unit = UNIT_NS,
	.starts_in_tracing = true,
};
