/* uprobe:FILE:FUNCTION and kprobe:FUNCTION. session/probes.c finds the functions. */
#include <errno.h>

#include "base/log.h"
#include "event/fields.h"

static enum match add_probe(struct event_list *list, const char *label, const char *file,
			    const char *function)
{
	if (!function || !*function || (file && !*file))
		return log_error(
			"'%s' is incomplete: write uprobe:FILE:FUNCTION or kprobe:FUNCTION", label);

	const char *kind = file ? "uprobe" : "kprobe";
	const struct pmu *pmu = pmu_find(&list->pmus, kind);

	if (!pmu)
		return event_unavailable(
			list,
			"cannot use '%s': this kernel was built without %ss (CONFIG_%cPROBE_EVENTS); a tracepoint may serve, see 'tgprof list'",
			label, kind, file ? 'U' : 'K');

	struct event *event = event_append(list, label, file ? &uprobe_kind : &kprobe_kind);

	event_add_encoding(event, NULL, pmu->type, 0);
	event->probe_file = file ? xstrdup(file) : NULL;
	event->probe_function = xstrdup(function);
	fields_add_arguments(event, 0);
	return MATCH_FOUND;
}

static enum match parse_uprobe(struct event_list *list, const char *label, const char *name)
{
	AUTO_FREE char *copy = xstrdup(name);
	char *function = copy;
	/* The first colon ends the file, since C++ names have colons of their own. */
	const char *file = strsep(&function, ":");

	return add_probe(list, label, file, function);
}

static enum match parse_kprobe(struct event_list *list, const char *label, const char *name)
{
	return add_probe(list, label, NULL, name);
}

static void for_each_uprobe(struct event_list *list, name_visitor *visit, void *context)
{
	if (pmu_find(&list->pmus, "uprobe"))
		visit(context, "uprobe:FILE:FUNCTION", "probe: arg0 to arg5");
}

static void for_each_kprobe(struct event_list *list, name_visitor *visit, void *context)
{
	if (pmu_find(&list->pmus, "kprobe"))
		visit(context, "kprobe:FUNCTION", "probe: arg0 to arg5");
}

static const char *explain_kprobe(int error)
{
	if (error == EINVAL)
		return "the kernel does not allow a probe on that function; try its caller";
	if (error == EADDRNOTAVAIL)
		return "several kernel functions have that name; try its caller";
	return NULL;
}

const struct event_kind uprobe_kind = {
	.prefix = "uprobe:",
	.parse = parse_uprobe,
	.for_each = for_each_uprobe,
	.attachment = ATTACH_ONCE,
	.rate = RATE_THINNED,
	.programs = { "on_probe" },
	.blocks_samples = true,
	.traps_target = true,
	.is_in_user_mode = true,
	.decode = fields_decode_record,
};

const struct event_kind kprobe_kind = {
	.prefix = "kprobe:",
	.parse = parse_kprobe,
	.for_each = for_each_kprobe,
	.attachment = ATTACH_ONCE,
	.rate = RATE_THINNED,
	.programs = { "on_probe" },
	.explain = explain_kprobe,
	.blocks_samples = true,
	.decode = fields_decode_record,
};
