/* uprobe:FILE:FUNCTION, kprobe:FUNCTION and mem:ADDRESS[/LENGTH][:rwx]. */
#include <linux/hw_breakpoint.h>

#include "base/log.h"
#include "base/parse.h"
#include "bpf/records.h"
#include "event/kinds.h"

bool probe_has_prefix(const char *text)
{
	return after_prefix(text, "uprobe:") || after_prefix(text, "kprobe:") ||
	       after_prefix(text, "mem:");
}

/* The registers that hold a call's first arguments, where the registers start at `offset`. */
static void add_argument_fields(struct event *event, size_t offset)
{
	static const size_t words[] = CALL_ARG_WORDS;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		array_push(&event->fields,
			   (struct field_layout){ .name = xasprintf("arg%zu", i),
						  .type = FIELD_HEX,
						  .offset = offset + words[i] * sizeof(u64),
						  .size = sizeof(u64) });
	}
}

static int add_probe(struct event_list *list, const char *label, const char *file,
		     const char *function)
{
	const char *kind = file ? "uprobe" : "kprobe";
	const struct pmu *pmu = pmu_find(&list->pmus, kind);

	if (!pmu)
		return event_unavailable(
			list,
			"cannot use '%s': this kernel was built without %ss (CONFIG_%cPROBE_EVENTS); a tracepoint may serve, see 'tgprof list'",
			label, kind, file ? 'U' : 'K');

	struct event *event = event_append(list, label, file ? EVENT_UPROBE : EVENT_KPROBE);

	event_add_encoding(event, NULL, pmu->type, 0);
	event->probe_file = file ? xstrdup(file) : NULL;
	event->probe_function = xstrdup(function);
	add_argument_fields(event, 0);
	return 0;
}

static int parse_access(const char *label, const char *access, struct perf_event_attr *attr)
{
	if (!access[0] || access[strspn(access, "rwx")] || (strchr(access, 'x') && access[1]))
		return log_error("bad access '%s' in '%s': use r, w, rw or x", access, label);
	attr->bp_type = (strchr(access, 'r') ? HW_BREAKPOINT_R : 0) |
			(strchr(access, 'w') ? HW_BREAKPOINT_W : 0) |
			(strchr(access, 'x') ? HW_BREAKPOINT_X : 0);
#ifdef __x86_64__
	if (attr->bp_type == HW_BREAKPOINT_R)
		return log_error("x86 cannot watch reads alone: use ':rw' in '%s'", label);
#endif
	return 0;
}

static int add_watchpoint(struct event_list *list, const char *label, char *rest)
{
	char *length_text = strsep(&rest, ":");
	const char *address_text = strsep(&length_text, "/");
	struct event *event = event_append(list, label, EVENT_WATCHPOINT);
	struct perf_event_attr *attr =
		&event_add_encoding(event, NULL, PERF_TYPE_BREAKPOINT, 0)->attr;
	u64 address, length;

	if (!parse_u64(address_text, &address) || !address)
		return log_error("bad address '%s' in '%s': write it as mem:0x601040/8:rw",
				 address_text, label);
	if (parse_access(label, rest ?: "rw", attr))
		return -1;
	/* By default, as much as the address's alignment allows. */
	length = MIN(address & -address, sizeof(u64));
	if (length_text && (!parse_u64(length_text, &length) || !length || length > sizeof(u64) ||
			    !powerof2(length) || address % length))
		return log_error(
			"bad length '%s' in '%s': it must be 1, 2, 4 or 8, and divide the address",
			length_text, label);
	attr->bp_addr = address;
	attr->bp_len = attr->bp_type == HW_BREAKPOINT_X ? sizeof(long) : length;
	event->has_address = true;
	add_argument_fields(event, offsetof(struct sample_payload, registers));
	return 0;
}

enum match probe_parse(struct event_list *list, const char *label, const char *name)
{
	if (!probe_has_prefix(name))
		return MATCH_NOT_MINE;

	AUTO_FREE char *copy = xstrdup(strchr(name, ':') + 1);
	char *function = copy;

	if (name[0] == 'm')
		return add_watchpoint(list, label, copy);

	/* The first colon ends the file, since C++ names have colons of their own. */
	const char *file = name[0] == 'u' ? strsep(&function, ":") : NULL;

	if (!function || !*function || (file && !*file))
		return log_error(
			"'%s' is incomplete: write uprobe:FILE:FUNCTION or kprobe:FUNCTION", label);
	return add_probe(list, label, file, function);
}

void probe_for_each(struct event_list *list, name_visitor *visit, void *context)
{
	if (pmu_find(&list->pmus, "uprobe"))
		visit(context, "uprobe:FILE:FUNCTION", "probe: arg0 to arg5");
	if (pmu_find(&list->pmus, "kprobe"))
		visit(context, "kprobe:FUNCTION", "probe: arg0 to arg5");
	if (pmu_find(&list->pmus, "breakpoint"))
		visit(context, "mem:ADDRESS[/LENGTH][:rwx]", "watchpoint: arg0 to arg5");
}
