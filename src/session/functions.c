#include "session/functions.h"

#include <fnmatch.h>
#include <sys/utsname.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/suggest.h"
#include "event/arguments.h"
#include "probe/exits.h"
#include "probe/find.h"
#include "probe/patch.h"
#include "session/binaries.h"
#include "session/usdt.h"

/* The functions of a pattern that were left out. */
struct shortfalls {
	size_t refused;
	const char *first_refused, *objection;
	u64 refused_address;
};

bool functions_may_replace_returns(const struct event_list *events)
{
	struct utsname machine;
	size_t misled = 0;

	/* There it can kill a process that has a shadow stack or a seccomp filter. */
	uname(&machine);
	if (strverscmp(machine.release, "6.6") >= 0 && strverscmp(machine.release, "6.14") < 0)
		return false;
	array_for_each(event, &events->events)
		misled += !event->kind->is_allocation &&
			  (events->options.stacks || event->kind == &call_kind);
	return misled + event_list_has_allocations(events) == 1;
}

void functions_add_sites(struct event *event, const struct binary *binary,
			 const struct probe_points *points, u32 function)
{
	array_for_each(point, &points->all) {
		const GElf_Phdr *segment = image_segment_at(binary->image, point->address);

		array_push(&event->sites,
			   (struct probe_site){ .fd = binary->fd,
						.offset = point->address - segment->p_vaddr +
							  segment->p_offset,
						.function = function,
						.role = point->role });
	}
}

static void add_function(struct event *event, const struct binary *binary,
			 const struct found_function *function, bool may_replace_return,
			 struct shortfalls *shortfalls)
{
	struct probe_points points = {};
	enum return_probe return_probe =
		may_replace_return ? RETURN_PROBE_IF_SAFE : NO_RETURN_PROBE;
	const char *objection = event->kind->is_call ? exits_find(&points, binary,
								  function->address, return_probe) :
						       patch_objection(binary, function->address);

	if (!objection && !event->kind->is_call)
		array_push(&points.all, (struct probe_point){ function->address, PROBE_START });
	functions_add_sites(event, binary, &points, event->sites.count);
	free(points.all.items);
	event->may_end_elsewhere |= points.is_incomplete;
	if (objection && !shortfalls->refused++) {
		shortfalls->first_refused = function->name;
		shortfalls->refused_address = function->address;
		shortfalls->objection = objection;
	}
}

static int finish_event(struct event *event, const struct binary *binary, bool is_go)
{
	struct perf_event_attr *attr = &event->encodings[0].attr;

	free(event->probe_file);
	event->probe_file = probe_site_path(event->sites.items);
	attr->uprobe_path = (u64)event->probe_file;
	attr->probe_offset = event->sites.items[0].offset;
	if (gelf_getclass(binary->image->elf) == ELFCLASS32) {
		if (event->kind->is_call)
			return log_error("cannot time '%s': %s is 32-bit code", event->name,
					 binary->image->path);
		/* It passes its arguments on the stack. */
		array_for_each(field, &event->fields) {
			field->offset = FIELD_ABSENT;
			field->storage = STORED_INLINE;
		}
	}
	if (is_go && (event->kind->is_call || event->has_typed_arguments))
		return arguments_follow_go(event);
	return 0;
}

static int check_count(const struct event *event, size_t count, const char *example)
{
	if (count <= MAX_PROBED_FUNCTIONS)
		return 0;
	return log_error(
		"'%s' matches %zu functions, such as %s, and the limit is %d: give a narrower pattern",
		event->name, count, example, MAX_PROBED_FUNCTIONS);
}

/* An event that was given another name keeps it, and all of its functions. */
static bool is_split_by_name(const struct event *event, const char *first_name)
{
	return !streq(event->probe_function, first_name) && is_pattern(event->probe_function) &&
	       strstr(event->name, event->probe_function);
}

/* Appends a copy of `pattern`, named after one function if it is to be split. */
static struct event *add_event_for(struct event_list *list, const struct event *pattern,
				   const char *name)
{
	const char *at = name ? strstr(pattern->name, pattern->probe_function) : NULL;
	AUTO_FREE char *label =
		at ? xasprintf("%.*s%s", (int)(at - pattern->name), pattern->name, name) : NULL;

	/* Overlapping patterns name a function twice. */
	array_for_each(event, &list->events) {
		if (label && streq(event->name, label))
			return NULL;
	}
	return event_append_copy(list, pattern, label ?: pattern->name, name);
}

static int report_shortfalls(const struct event *event, const struct binary *binary,
			     const struct shortfalls *shortfalls, size_t count)
{
	if (shortfalls->refused == count)
		return log_error(
			"cannot probe %#lx in %s: %s; 'objdump -d' shows other instructions to choose",
			shortfalls->refused_address, binary->image->path, shortfalls->objection);
	if (shortfalls->refused)
		log_note("%s: left out %zu of %zu functions, such as %s at %#lx: %s", event->name,
			 shortfalls->refused, count, shortfalls->first_refused,
			 shortfalls->refused_address, shortfalls->objection);
	return 0;
}

static int add_found(struct event_list *list, const struct event *pattern,
		     const struct binary *binary, const struct found_functions *found,
		     bool may_replace_return)
{
	const struct found_function *first = found->all.items, *end = first + found->all.count;
	bool is_split = is_split_by_name(pattern, first->name);
	struct shortfalls shortfalls = {};

	for (const struct found_function *next = first; first < end; first = next) {
		struct event *event = add_event_for(list, pattern, is_split ? first->name : NULL);

		for (; next < end && (!is_split || streq(next->name, first->name)); next++) {
			if (event)
				add_function(event, binary, next, may_replace_return, &shortfalls);
		}
		if (event && !event->sites.count)
			event_list_drop_last(list);
		else if (event && finish_event(event, binary, first->is_go))
			return -1;
		else if (event && list->options.counting && event->sites.count > 1)
			return log_error(
				"'%s' is %zu functions, and 'tgprof stat' counts one: give one's symbol or address",
				event->name, event->sites.count);
	}
	return report_shortfalls(pattern, binary, &shortfalls, found->all.count);
}

static int add_user_functions(struct event_list *list, const struct event *pattern,
			      const struct target *target, bool may_replace_return)
{
	struct found_functions found = {};
	struct binary binary;
	int result = binary_open(&binary, pattern->probe_file, target) ||
		     functions_find(&found, &binary, pattern->probe_function) ||
		     check_count(pattern, found.all.count, found.all.items[0].name) ||
		     add_found(list, pattern, &binary, &found,
			       may_replace_return && found.all.count == 1);

	functions_deinit(&found);
	image_destroy(binary.image);
	return -result;
}

static void add_kernel_function(struct event_list *list, const struct event *pattern,
				const char *name, bool is_split)
{
	struct event *event = add_event_for(list, pattern, is_split ? name : NULL);

	if (!event)
		return;
	event->is_optional = is_split;
	event->encodings[0].attr.kprobe_func = (u64)event->probe_function;
	if (event->kind->is_call)
		array_push(&event->sites, (struct probe_site){ .role = PROBE_RETURNED });
	array_push(&event->sites, (struct probe_site){ .role = PROBE_START });
}

static int add_kernel_functions(struct event_list *list, const struct event *pattern)
{
	AUTO_FREE char *symbols = fs_read("/proc/kallsyms");
	const char *wanted = pattern->probe_function;
	struct suggestions near = { .typed = wanted };
	ARRAY(const char *) names = {}, others = {};
	bool is_split = is_pattern(wanted);

	for (char *rest = symbols; rest;) {
		char *line = strsep(&rest, "\n"), *type = strchr(line, ' ');

		if (!type || !strchr("tTwW", type[1]) || !type[1] || !type[2])
			continue;

		const char *name = type + strlen(" t ");

		*strchrnul(type, '\t') = '\0';
		/* Padding and cold pieces have names too. */
		if (is_split ? !fnmatch(wanted, name, 0) && !strstr(name, ".cold") &&
				       !after_prefix(name, "__pfx_") :
			       streq(wanted, name) && !names.count)
			array_push(&names, name);
		else
			array_push(&others, name);
	}
	for (size_t i = 0; !names.count && i < others.count; i++)
		suggest_offer(&near, others.items[i]);

	int result = names.count ? check_count(pattern, names.count, names.items[0]) :
				   log_error("no kernel function '%s': %s", wanted,
					     suggest_text(&near, "/proc/kallsyms lists them"));

	for (size_t i = 0; !result && i < names.count; i++)
		add_kernel_function(list, pattern, names.items[i], is_split);
	free(names.items);
	free(others.items);
	return result;
}

int functions_resolve(struct event_list *events, const struct target *target)
{
	bool may_replace_return = functions_may_replace_returns(events);
	typeof(events->events) typed = events->events;
	AUTO_FREE u32 *new_indexes = xcalloc(typed.count, sizeof(*new_indexes));
	int result = 0;

	events->events = (typeof(typed)){};
	for (size_t i = 0; i < typed.count; i++) {
		struct event *event = &typed.items[i];

		new_indexes[i] = events->events.count;
		event->group = new_indexes[event->group];
		if (!(event->probe_function || event->kind->is_usdt) || result) {
			array_push(&events->events, *event);
			continue;
		}
		if (event->kind->is_usdt)
			result = usdt_add_events(events, event, target);
		else if (event->probe_file)
			result = add_user_functions(events, event, target, may_replace_return);
		else
			result = add_kernel_functions(events, event);
		event_deinit(event);
	}
	free(typed.items);
	return result ?: event_list_check_count(events);
}
