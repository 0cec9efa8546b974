/* SYSTEM:NAME, with wildcards, from tracefs. */
#include <ctype.h>
#include <errno.h>

#include "base/fs.h"
#include "base/log.h"
#include "event/fields.h"
#include "event/layout.h"

/* ftrace's own entries are listed beside the tracepoints, but take no BPF program. */
#define NOT_TRACEPOINTS "ftrace:"

/* Turns ".../events/SYSTEM/NAME/" into "SYSTEM:NAME", in place. */
static char *name_from_path(char *path, const char *root)
{
	char *name = path + strlen(root) + strlen("/events/");

	*strchr(name, '/') = ':';
	*strchrnul(name, '/') = '\0';
	return name;
}

/* Overlapping wildcards name a tracepoint twice, and a raw tracepoint serves only one event. */
static bool is_listed(const struct event_list *list, u64 id)
{
	array_for_each(event, &list->events) {
		const struct perf_event_attr *attr = &event->encodings[0].attr;

		if (attr->type == PERF_TYPE_TRACEPOINT && attr->config == id)
			return true;
	}
	return false;
}

static void offer_to_other_kinds(struct event *event, const char *tracepoint)
{
	event_kinds_for_each(kind) {
		if ((*kind)->adopt && (*kind)->adopt(event, tracepoint)) {
			event->kind = *kind;
			return;
		}
	}
}

static int add_tracepoint(struct event_list *list, const char *label, const char *root, char *path)
{
	AUTO_FREE char *format = fs_read("%s/format", path);
	const char *name = name_from_path(path, root),
		   *id_line = format ? strstr(format, "\nID: ") : NULL;

	if (!format)
		return log_error("cannot read the format of '%s': %s", name, strerror(errno));
	if (after_prefix(name, NOT_TRACEPOINTS) ||
	    (id_line && is_listed(list, strtoul(id_line + strlen("\nID: "), NULL, 10))))
		return 0;

	struct event *event = event_append(list, label ?: name, &tracepoint_kind);
	int id = layout_parse(event, format);

	if (id < 0)
		return log_error("cannot parse the format of '%s' in tracefs", name);
	event_add_encoding(event, NULL, PERF_TYPE_TRACEPOINT, id);
	if (!list->options.counting)
		offer_to_other_kinds(event, name);
	/* A system call's ids are as its caller wrote them. */
	if (!after_prefix(name, "syscalls:") && fs_in_pid_namespace())
		layout_mark_host_ids(event);
	return 0;
}

static enum match parse(struct event_list *list, const char *label, const char *name)
{
	const char *colon = strchr(name, ':');

	/* Vendors' names are in capitals, or have a PMU and two colons before them. */
	if (!colon || colon == name || !colon[1] || strchr(colon + 1, ':') ||
	    isupper((u8)name[0]) || name[0] == '.' || colon[1] == '.' ||
	    after_prefix(name, NOT_TRACEPOINTS))
		return MATCH_NOT_MINE;

	const char *root = list->find_tracefs();

	list->machine_is_at_fault = !root;
	if (!root)
		return MATCH_FAILED;

	AUTO_GLOB glob_t found =
		fs_glob("%s/events/%.*s/%s/", root, (int)(colon - name), name, colon + 1);

	for (size_t i = 0; i < found.gl_pathc; i++) {
		if (add_tracepoint(list, strpbrk(name, "*?[") ? NULL : label, root,
				   found.gl_pathv[i]))
			return MATCH_FAILED;
	}
	return found.gl_pathc ? MATCH_FOUND : MATCH_NOT_MINE;
}

static void for_each(struct event_list *list, name_visitor *visit, void *context)
{
	const char *root = list->find_tracefs();

	if (!root)
		return;

	AUTO_GLOB glob_t found = fs_glob("%s/events/*/*/", root);

	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = name_from_path(found.gl_pathv[i], root);

		if (!after_prefix(name, NOT_TRACEPOINTS))
			visit(context, name, "tracepoint");
	}
}

/* BPF finds a record's length from where its dynamic fields end. */
static void describe(const struct event *event, u32 index UNUSED, const struct bpf_setup *setup)
{
	struct event_state *state = setup->state;

	state->fixed_size = fields_fixed_size(event);
	array_for_each(field, &event->fields) {
		bool is_relative = field->storage == STORED_RELATIVE;

		if ((is_relative || field->storage == STORED_DYNAMIC) &&
		    state->dynamic_count < MAX_DYNAMIC_FIELDS) {
			state->relative_mask |= is_relative << state->dynamic_count;
			state->dynamic_offsets[state->dynamic_count++] = field->offset;
		}
	}
}

const struct event_kind tracepoint_kind = {
	.parse = parse,
	.for_each = for_each,
	.attachment = ATTACH_ONCE,
	.rate = RATE_THINNED,
	.programs = { "on_tracepoint" },
	.describe = describe,
	.blocks_samples = true,
	.decode = fields_decode_record,
};
