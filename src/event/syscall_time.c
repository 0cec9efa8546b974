/* syscall:NAME: each system call, with its length, its arguments and its result. */
#include <asm/unistd.h>
#include <fnmatch.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/suggest.h"
#include "event/arguments.h"
#include "event/layout.h"
#include "event/syscall.h"

/* Returns the format of the call's tracepoint, to be freed; or NULL. */
static char *read_format(const char *root, int number)
{
	return root ? fs_read("%s/events/syscalls/sys_enter_%s/format", root,
			      syscall_traced_name(number)) :
		      NULL;
}

static int add_call(struct event_list *list, const char *label, int number, const char *format,
		    const char *arguments)
{
	AUTO_FREE char *name = xasprintf(SYSCALL_PREFIX "%s", syscall_name(number));
	struct event *event = event_append(list, label ?: name, &syscall_kind);

	event_add_encoding(event, NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	event->syscall_number = number;
	if (arguments || !format)
		return arguments_add(event, arguments, CALL_ARGS, true);
	if (layout_parse(event, format) < 0 || !syscall_place_values(event, CALL_ARGS))
		return log_error("cannot parse the format of '%s' in tracefs", name);
	/* The event's name says which call it is. */
	free(event->fields.items[0].name);
	memmove(event->fields.items, event->fields.items + 1,
		--event->fields.count * sizeof(*event->fields.items));
	return arguments_add(event, NULL, 0, true);
}

static bool is_listed(const struct event_list *list, int number)
{
	array_for_each(event, &list->events) {
		if (event->kind == &syscall_kind && (int)event->syscall_number == number)
			return true;
	}
	return false;
}

static int report_unknown(const char *name)
{
	struct suggestions near = { .typed = name };

	for (int number = 0; number < MAX_SYSCALLS; number++) {
		if (syscall_name(number))
			suggest_offer(&near, syscall_name(number));
	}
	return log_error("no system call '%s': %s", name,
			 suggest_text(&near, "'tgprof list syscall:' shows them"));
}

static enum match parse(struct event_list *list, const char *label, const char *name)
{
	AUTO_FREE char *pattern = xstrdup(name);
	const char *arguments = arguments_cut(pattern), *root = list->find_tracefs();
	bool is_pattern = strpbrk(pattern, "*?"), has_matched = false;

	list->machine_is_at_fault = !root;
	if (!root)
		return MATCH_FAILED;
	if (list->options.counting)
		return log_error("'%s' cannot be counted: count syscalls:sys_enter_%s", label,
				 pattern);
	for (int number = 0; number < MAX_SYSCALLS; number++) {
		if (!syscall_name(number) || (fnmatch(pattern, syscall_name(number), 0) &&
					      !streq(pattern, syscall_traced_name(number))))
			continue;
		has_matched = true;
		if (is_listed(list, number) && is_pattern)
			continue;
		if (is_listed(list, number))
			return log_error("'%s' is named twice: put it before any pattern", label);

		AUTO_FREE char *format = read_format(root, number);

		if (add_call(list, is_pattern ? NULL : label, number, format, arguments))
			return MATCH_FAILED;
	}
	return has_matched ? MATCH_FOUND : report_unknown(pattern);
}

static void for_each(struct event_list *list UNUSED, name_visitor *visit, void *context)
{
	for (int number = 0; number < MAX_SYSCALLS; number++) {
		AUTO_FREE char *name = syscall_name(number) ? xasprintf(SYSCALL_PREFIX "%s",
									syscall_name(number)) :
							      NULL;

		if (name)
			visit(context, name, "timed call");
	}
}

static void describe(const struct event *event, u32 index, const struct bpf_setup *setup)
{
	const char *name = syscall_name((int)event->syscall_number);
	bool is_exec = after_prefix(name, "execve");
	u16 *timing = &setup->timed_syscalls[event->syscall_number];

	*timing |= index + 1;
	if (is_exec || streq(name, "rt_sigreturn"))
		*timing |= SYSCALL_MOVES_STACK;
	if (after_prefix(name, "clone") || has_suffix(name, "fork"))
		*timing |= SYSCALL_FORKS;
	setup->timed_syscalls[__NR_restart_syscall] |= SYSCALL_RESTARTS;
	arguments_describe_call(event, is_exec, setup);
}

const struct event_kind syscall_kind = {
	.prefix = SYSCALL_PREFIX,
	.parse = parse,
	.for_each = for_each,
	.attachment = ATTACH_AS_HOOKS,
	.rate = RATE_FIXED,
	.programs = { "on_syscall_start", "on_syscall_end", "on_syscall_signal" },
	.describe = describe,
	.is_in_user_mode = true,
	.is_call = true,
	.decode = arguments_decode,
	.unit = UNIT_NS,
};
