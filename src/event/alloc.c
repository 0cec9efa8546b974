/* alloc and leaks. session/allocators.c finds the functions to probe. */
#include "base/log.h"
#include "event/fields.h"
#include "event/names.h"

#define MAX_INTERVAL ((u64)1 << 31)

static enum match parse(struct event_list *list, const char *label, const char *name)
{
	const struct event_kind *kind = streq(name, "leaks") ? &leaks_kind : &alloc_kind;

	if (kind == &alloc_kind && !streq(name, "alloc"))
		return MATCH_NOT_MINE;
	if (list->options.counting)
		return log_error(
			"'%s' cannot be counted: sample it with 'tgprof -e %s --format table'",
			label, name);
	if (event_list_has_kind(list, kind))
		return log_error("'%s' is named twice", label);

	const struct pmu *pmu = pmu_find(&list->pmus, "uprobe");

	if (!pmu)
		return event_unavailable(
			list,
			"cannot use '%s': this kernel was built without uprobes (CONFIG_UPROBE_EVENTS)",
			label);

	struct event *event = event_append(list, label, kind);

	event_add_encoding(event, NULL, pmu->type, 0);
	event->has_address = true;
	array_push(&event->fields,
		   (struct field_layout){ .name = xstrdup("size"),
					  .type = FIELD_UNSIGNED,
					  .offset = offsetof(struct allocation_payload, size),
					  .size = sizeof(u64) });
	if (kind == &leaks_kind)
		array_push(&event->fields, (struct field_layout){ .name = xstrdup("age"),
								  .type = FIELD_UNSIGNED,
								  .offset = FIELD_ABSENT });
	return MATCH_FOUND;
}

static int settle(struct event_list *list, struct event *event, const char *modifiers UNUSED)
{
	if ((event->period ?: list->options.period) > MAX_INTERVAL)
		return log_error("the period of '%s' is in bytes, and at most %lu", event->name,
				 MAX_INTERVAL);
	return 0;
}

static void for_each(struct event_list *list, name_visitor *visit, void *context)
{
	if (!pmu_find(&list->pmus, "uprobe"))
		return;
	visit(context, "alloc", "allocations: size");
	visit(context, "leaks", "allocations: size, age");
}

/* The two events share their probes and their samples, which are recorded for the first. */
static void describe(const struct event *event, u32 index, const struct bpf_setup *setup)
{
	struct settings *settings = setup->settings;

	if (!settings->samples_allocations)
		settings->allocation_event = index;
	settings->samples_allocations = true;
	settings->keeps_blocks |= event->kind == &leaks_kind;
	settings->allocation_interval = MAX(settings->allocation_interval, event->period);
}

#define ALLOCATIONS                                                                               \
	.settle = settle, .attachment = ATTACH_ONCE, .rate = RATE_BY_SIZE, .describe = describe,  \
	.blocks_samples = true, .traps_target = true, .is_uprobe = true, .is_in_user_mode = true, \
	.is_allocation = true, .decode = fields_decode_record, .unit = UNIT_BYTES

const struct event_kind alloc_kind = {
	.parse = parse,
	.for_each = for_each,
	.programs = { "on_allocator", "on_mapping_made" },
	ALLOCATIONS,
};

const struct event_kind leaks_kind = {
	.programs = { "on_allocator", "on_mapping_made", "on_owner_exec", "on_owner_exit" },
	ALLOCATIONS,
};
