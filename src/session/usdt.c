#include "session/usdt.h"

#include "base/buffer.h"
#include "base/log.h"
#include "base/suggest.h"
#include "capture/usdt.h"
#include "event/fields.h"
#include "probe/find.h"
#include "probe/notes.h"
#include "session/binaries.h"
#include "session/functions.h"

/* Each place takes two descriptors, and a check of its function. */
#define MAX_PLACES 1000

/* The probes that FILE:[PROVIDER:]NAME stands for. */
struct search {
	char *file;
	const char *wanted;
	struct binary binary;
	struct notes notes;
	ARRAY(struct usdt_probe) found;
};

/* DTrace writes query-start for query__start. */
static char *without_dashes(const char *name)
{
	struct buffer text = {};

	for (; *name; name++)
		buffer_printf(&text, "%.*s", *name == '-' ? 2 : 1, *name == '-' ? "__" : name);

	char *result = xstrdup(buffer_text(&text));

	free(text.data);
	return result;
}

static int report_missing(const struct search *search)
{
	AUTO_FREE char *respelt = without_dashes(search->wanted);
	AUTO_FREE char *otherwise =
		xasprintf("'tgprof list usdt:%s' shows them", search->binary.image->path);
	struct suggestions near = { .typed = respelt };

	for (struct usdt_probe probe = {}; notes_next_probe(&search->notes, &probe);) {
		AUTO_FREE char *whole =
			xasprintf("%s:%s", probe.first->provider, probe.first->name);

		if (usdt_probe_matches(probe, respelt))
			return log_error("'%s' is another tool's spelling: write 'usdt:%s:%s'",
					 search->wanted, search->file, respelt);
		suggest_offer(&near, strchr(respelt, ':') ? whole : probe.first->name);
	}
	return log_error("no USDT probe '%s' in %s: %s", search->wanted, search->binary.image->path,
			 suggest_text(&near, otherwise));
}

static int search_init(struct search *search, const char *text, const struct target *target)
{
	char *rest = xstrdup(text);

	*search = (struct search){ .file = strsep(&rest, ":") };
	search->wanted = rest && *rest ? rest : "*";
	if (binary_open(&search->binary, search->file, target) ||
	    notes_read(&search->notes, search->binary.fd, search->binary.image->path))
		return -1;
	for (struct usdt_probe probe = {}; notes_next_probe(&search->notes, &probe);) {
		if (usdt_probe_matches(probe, search->wanted))
			array_push(&search->found, probe);
	}
	return search->found.count ? 0 : report_missing(search);
}

static void search_deinit(struct search *search)
{
	free(search->found.items);
	notes_deinit(&search->notes);
	image_destroy(search->binary.image);
	free(search->file);
}

/* libbpf widens each value to 64 bits. An unsigned one of that size is most often a pointer. */
static void add_fields(struct event *event, struct usdt_probe probe)
{
	for (u32 i = 0, count = usdt_probe_argument_count(probe); i < count; i++) {
		int size = usdt_probe_argument_size(probe, i);
		struct field_layout field = { .name = xasprintf("arg%u", i),
					      .type = size < 0 ? FIELD_SIGNED : FIELD_UNSIGNED,
					      .offset = i * sizeof(u64),
					      .size = sizeof(u64) };

		if (size == sizeof(u64))
			field.type = FIELD_HEX;
		array_push(&event->fields, field);
	}
}

static int settle_fields(struct event *event, struct usdt_probe probe, bool counting)
{
	u32 count = usdt_probe_argument_count(probe);

	if (!event->has_typed_arguments)
		add_fields(event, probe);
	if (fields_fixed_size(event) > count * sizeof(u64))
		return log_error("'%s' names too many arguments: the probe has %u", event->name,
				 count);
	if (event->kind == &usdt_kind)
		return 0;
	array_for_each(field, &event->fields) {
		field->offset = FIELD_ABSENT;
		field->storage = STORED_INLINE;
	}
	if (event->fields.count && !counting)
		log_note(
			"%s: its arguments are null, as its note has a form that libbpf cannot read",
			event->name);
	return 0;
}

static int add_sites(struct event *event, struct usdt_probe probe, const struct binary *binary)
{
	struct perf_event_attr *attr = &event->encodings[0].attr;

	for (const struct note *note = probe.first; note < probe.end; note++) {
		u64 offset = 0, semaphore;
		const char *objection = note_locate(note, binary, &offset, &semaphore);

		if (note > probe.first && note->address == note[-1].address)
			objection = "two notes describe it, so each hit would count twice";
		if (event->kind == &bare_usdt_kind && note->semaphore != probe.first->semaphore)
			objection = "the probe's places have different semaphores";
		if (objection)
			return log_error("cannot set '%s' at %#lx in %s: %s", event->name,
					 note->address, binary->image->path, objection);
		array_push(&event->sites,
			   (struct probe_site){ .fd = binary->fd, .offset = offset });
		attr->probe_offset = offset;
		attr->config = semaphore << USDT_SEMAPHORE_SHIFT;
	}
	free(event->probe_file);
	event->probe_file = probe_site_path(event->sites.items);
	attr->uprobe_path = (u64)event->probe_file;
	return 0;
}

static bool was_renamed(const struct event *typed)
{
	return !strstr(typed->name, typed->probe_file);
}

/* A match of a pattern has its provider in its name if one was typed, or if two share the name. */
static char *name_event(const struct event *typed, const struct search *search,
			const struct note *note)
{
	bool needs_provider = strchr(search->wanted, ':');

	if (was_renamed(typed) || (search->found.count == 1 && !is_pattern(search->wanted)))
		return xstrdup(typed->name);
	array_for_each(other, &search->found)
		needs_provider |= other->first != note && streq(other->first->name, note->name);
	return xasprintf("usdt:%s:%s%s%s", search->file, needs_provider ? note->provider : "",
			 needs_provider ? ":" : "", note->name);
}

static int add_event(struct event_list *list, const struct event *typed,
		     const struct search *search, struct usdt_probe probe)
{
	AUTO_FREE char *name = name_event(typed, search, probe.first);
	AUTO_FREE char *whole = xasprintf("%s:%s", probe.first->provider, probe.first->name);

	/* Overlapping patterns name a probe twice. */
	array_for_each(event, &list->events) {
		if (streq(event->name, name) && !was_renamed(typed))
			return 0;
	}

	struct event *event = event_append_copy(list, typed, name, whole);

	if (search->found.count == 1)
		event->group = typed->group;
	if (!usdt_probe_is_readable(probe))
		event->kind = &bare_usdt_kind;
	if (list->options.counting && probe.end - probe.first > 1)
		return log_error(
			"'%s' is at %td places, and 'tgprof stat' counts one: use 'tgprof -e EVENT --by event'",
			name, probe.end - probe.first);
	return add_sites(event, probe, &search->binary) ?:
		       settle_fields(event, probe, list->options.counting);
}

static int check_count(const struct event *typed, const struct search *search)
{
	size_t count = search->found.count, places = 0;

	array_for_each(probe, &search->found)
		places += probe->end - probe->first;
	if (count > MAX_PROBED_FUNCTIONS || places > MAX_PLACES)
		return log_error(
			"'%s' matches %zu probes at %zu places, and the limits are %d and %d: give a narrower pattern",
			typed->name, count, places, MAX_PROBED_FUNCTIONS, MAX_PLACES);
	if (count > 1 && was_renamed(typed))
		return log_error("'%s' matches %zu probes, which cannot share a name", typed->name,
				 count);
	return 0;
}

int usdt_add_events(struct event_list *list, const struct event *typed, const struct target *target)
{
	struct search search;
	int result = search_init(&search, typed->probe_file, target) ?: check_count(typed, &search);

	for (size_t i = 0; !result && i < search.found.count; i++)
		result = add_event(list, typed, &search, search.found.items[i]);
	search_deinit(&search);
	return result;
}

static void describe_probe(struct buffer *text, struct usdt_probe probe)
{
	u32 count = usdt_probe_argument_count(probe);

	buffer_add_text(text, count ? "" : "no arguments");
	for (u32 i = 0; i < count; i++) {
		int size = usdt_probe_argument_size(probe, i);

		buffer_printf(text, "%sarg%u", i ? ", " : "", i);
		if (size)
			buffer_printf(text, " %c%d", size < 0 ? 's' : 'u', 8 * abs(size));
	}
	if (count && !usdt_probe_is_readable(probe))
		buffer_add_text(text, " (unreadable)");
	if (probe.end - probe.first > 1)
		buffer_printf(text, " (at %td places)", probe.end - probe.first);
}

int usdt_list(const char *wanted, name_visitor *visit, void *context)
{
	struct search search;
	int result = search_init(&search, wanted, NULL);

	array_for_each(probe, &search.found) {
		AUTO_FREE char *name = xasprintf("usdt:%s:%s:%s", search.file,
						 probe->first->provider, probe->first->name);
		struct buffer description = {};

		describe_probe(&description, *probe);
		visit(context, name, buffer_text(&description));
		free(description.data);
	}
	close_fd(&search.binary.fd);
	search_deinit(&search);
	return result;
}
