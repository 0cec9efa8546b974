/* usdt:. session/usdt.c finds the probes, and gives the events their fields. */
#include "base/log.h"
#include "event/arguments.h"

/* Until the probes are found, `probe_file` holds all of FILE:[PROVIDER:]NAME. */
static enum match parse(struct event_list *list, const char *label, const char *name)
{
	AUTO_FREE char *copy = xstrdup(name);
	const char *arguments = arguments_cut(copy), *colon = strchr(copy, ':');
	const struct pmu *pmu = pmu_find(&list->pmus, "uprobe");

	if (!colon || colon == copy || has_suffix(copy, ":"))
		return log_error(
			"'%s' is incomplete: write usdt:FILE:[PROVIDER:]NAME; 'tgprof list usdt:FILE' shows the names",
			label);
	if (!pmu)
		return event_unavailable(
			list,
			"cannot use '%s': this kernel was built without uprobes (CONFIG_UPROBE_EVENTS)",
			label);

	struct event *event = event_append(list, label, &usdt_kind);

	event_add_encoding(event, NULL, pmu->type, 0);
	event->probe_file = xstrdup(copy);
	return arguments ? arguments_add(event, arguments, MAX_VALUES, false) : MATCH_FOUND;
}

/* `perf probe` makes a true tracepoint of that name, which is then left to its own kind. */
static enum match refuse_perf_name(struct event_list *list, const char *label, const char *name)
{
	const char *group = after_prefix(name, "%") ?: name, *rest = after_prefix(group, "sdt_");

	if (!rest || !strchr(rest, ':') || strpbrk(name, "*?") == rest)
		return MATCH_NOT_MINE;

	const char *tracefs = list->find_tracefs ? list->find_tracefs() : NULL;
	AUTO_FREE char *directory =
		xasprintf("%s/events/%.*s", tracefs ?: "", (int)strcspn(group, ":"), group);

	if (tracefs && !access(directory, F_OK))
		return MATCH_NOT_MINE;
	return log_error("'%s' is another tool's spelling: write 'usdt:FILE:%s'", label, rest);
}

static void for_each(struct event_list *list, name_visitor *visit, void *context)
{
	if (pmu_find(&list->pmus, "uprobe"))
		visit(context, "usdt:FILE:[PROVIDER:]NAME", "probe: see 'tgprof list usdt:FILE'");
}

/* The payload ends with a bit for each value that BPF could not read. */
static void decode(struct decoded_fields *out, const struct event *event,
		   const struct record *record)
{
	u64 unread;

	arguments_decode(out, event, record);
	memcpy(&unread, (const u8 *)(record + 1) + record->payload_size - sizeof(unread),
	       sizeof(unread));
	for (size_t i = 0; unread && i < event->fields.count; i++) {
		if (unread >> event->fields.items[i].offset / sizeof(u64) & 1)
			out->fields.items[i].type = FIELD_NULL;
	}
}

#define ANY_USDT                                                                         \
	.attachment = ATTACH_ONCE, .rate = RATE_THINNED, .describe = arguments_describe, \
	.blocks_samples = true, .traps_target = true, .is_usdt = true, .is_in_user_mode = true

const struct event_kind usdt_kind = {
	.prefix = "usdt:",
	.parse = parse,
	.for_each = for_each,
	.programs = { "on_usdt" },
	.decode = decode,
	ANY_USDT,
};

/* A probe whose note libbpf cannot read. It is a uprobe with a semaphore, and null arguments. */
const struct event_kind bare_usdt_kind = {
	.programs = { "on_probe" },
	.decode = arguments_decode,
	ANY_USDT,
};

const struct event_kind perf_usdt_names = {
	.parse = refuse_perf_name,
};
