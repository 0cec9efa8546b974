/* uprobe:, kprobe: and call:. session/functions.c finds the functions. */
#include <errno.h>

#include "base/log.h"
#include "event/arguments.h"

/* `file` is NULL for the kernel. */
static enum match add_probe(struct event_list *list, const char *label,
			    const struct event_kind *kind, const char *file, char *function)
{
	const char *arguments = function ? arguments_cut(function) : NULL;

	if (!function || !*function || (file && !*file))
		return log_error("'%s' is incomplete: write %s", label,
				 kind->is_call ? "call:FILE:FUNCTION, or call:kernel:FUNCTION" :
						 "uprobe:FILE:FUNCTION or kprobe:FUNCTION");
	if (kind->is_call && list->options.counting)
		return log_error(
			"'%s' cannot be counted: 'tgprof -e EVENT --format table' gives its count and lengths",
			label);

	const char *pmu_name = file ? "uprobe" : "kprobe";
	const struct pmu *pmu = pmu_find(&list->pmus, pmu_name);

	if (!pmu)
		return event_unavailable(
			list,
			"cannot use '%s': this kernel was built without %ss (CONFIG_%cPROBE_EVENTS); a tracepoint may serve, see 'tgprof list'",
			label, pmu_name, file ? 'U' : 'K');

	struct event *event = event_append(list, label, kind);

	event_add_encoding(event, NULL, pmu->type, 0);
	event->probe_file = file ? xstrdup(file) : NULL;
	event->probe_function = xstrdup(function);
	return arguments_add(event, arguments, CALL_ARGS, kind->is_call);
}

/* The first colon ends the file, since C++ names have colons of their own. */
static enum match parse_uprobe(struct event_list *list, const char *label, const char *name)
{
	AUTO_FREE char *copy = xstrdup(name);
	char *function = copy;
	const char *file = strsep(&function, ":");

	return add_probe(list, label, &uprobe_kind, file, function);
}

static enum match parse_kprobe(struct event_list *list, const char *label, const char *name)
{
	AUTO_FREE char *function = xstrdup(name);

	return add_probe(list, label, &kprobe_kind, NULL, function);
}

/* A function with no file is the kernel's. */
static enum match parse_call(struct event_list *list, const char *label, const char *name)
{
	AUTO_FREE char *copy = xstrdup(name);
	char *function = copy;
	const char *file = copy[strcspn(copy, ":[")] == ':' ? strsep(&function, ":") : NULL;

	if (!file || streq(file, "kernel") || streq(file, "vmlinux"))
		return add_probe(list, label, &kernel_call_kind, NULL, function);
	return add_probe(list, label, &call_kind, file, function);
}

static void for_each_uprobe(struct event_list *list, name_visitor *visit, void *context)
{
	if (!pmu_find(&list->pmus, "uprobe"))
		return;
	visit(context, "uprobe:FILE:FUNCTION", "probe: arg0 to arg5");
	visit(context, "call:FILE:FUNCTION", "timed call: arg0 to arg5, ret");
}

static void for_each_kprobe(struct event_list *list, name_visitor *visit, void *context)
{
	if (!pmu_find(&list->pmus, "kprobe"))
		return;
	visit(context, "kprobe:FUNCTION", "probe: arg0 to arg5");
	visit(context, "call:kernel:FUNCTION", "timed call: arg0 to arg5, ret");
}

static void describe(const struct event *event, u32 index, const struct bpf_setup *setup)
{
	setup->state->flags |= event->probe_file ? 0 : IS_IN_KERNEL;
	setup->state->flags |= event->may_end_elsewhere ? REPORTS_CALLERS : 0;
	setup->settings->reports_callers |= event->may_end_elsewhere;
	if (event->kind->is_call)
		arguments_describe_call(event, true, setup);
	else
		arguments_describe(event, index, setup);
}

static const char *explain_kprobe(int error)
{
	if (error == EINVAL)
		return "the kernel does not allow a probe on that function; try its caller";
	if (error == EADDRNOTAVAIL)
		return "several kernel functions have that name; try its caller";
	return NULL;
}

#define ANY_PROBE                                                                \
	.attachment = ATTACH_ONCE, .describe = describe, .blocks_samples = true, \
	.decode = arguments_decode
#define HITS .rate = RATE_THINNED, .programs = { "on_probe" }
#define CALLS .rate = RATE_FIXED, .programs = { "on_call" }, .unit = UNIT_NS, .is_call = true
#define IN_FILE .is_uprobe = true, .traps_target = true, .is_in_user_mode = true

const struct event_kind uprobe_kind = {
	.prefix = "uprobe:",
	.parse = parse_uprobe,
	.for_each = for_each_uprobe,
	ANY_PROBE,
	HITS,
	IN_FILE,
};

const struct event_kind kprobe_kind = {
	.prefix = "kprobe:",
	.parse = parse_kprobe,
	.for_each = for_each_kprobe,
	.explain = explain_kprobe,
	ANY_PROBE,
	HITS,
};

const struct event_kind call_kind = {
	.prefix = "call:",
	.parse = parse_call,
	ANY_PROBE,
	CALLS,
	IN_FILE,
};

const struct event_kind kernel_call_kind = {
	.explain = explain_kprobe,
	ANY_PROBE,
	CALLS,
};
