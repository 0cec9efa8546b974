/* mem:ADDRESS[/LENGTH][:rwx], on a debug register. */
#include <errno.h>
#include <linux/hw_breakpoint.h>

#include "base/log.h"
#include "base/parse.h"
#include "event/fields.h"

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

static enum match parse(struct event_list *list, const char *label, const char *name)
{
	AUTO_FREE char *copy = xstrdup(name);
	char *rest = copy;
	char *length_text = strsep(&rest, ":");
	const char *address_text = strsep(&length_text, "/");
	struct event *event = event_append(list, label, &watchpoint_kind);
	struct perf_event_attr *attr =
		&event_add_encoding(event, NULL, PERF_TYPE_BREAKPOINT, 0)->attr;
	u64 address, length;

	if (!parse_u64(address_text, &address) || !address)
		return log_error("bad address '%s' in '%s': write it as mem:0x601040/8:rw",
				 address_text, label);
	if (parse_access(label, rest ?: "rw", attr))
		return MATCH_FAILED;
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
	fields_add_arguments(event, offsetof(struct sample_payload, registers));
	return MATCH_FOUND;
}

static void for_each(struct event_list *list, name_visitor *visit, void *context)
{
	if (pmu_find(&list->pmus, "breakpoint"))
		visit(context, "mem:ADDRESS[/LENGTH][:rwx]", "watchpoint: arg0 to arg5");
}

static void describe(const struct event *event UNUSED, u32 index UNUSED,
		     const struct bpf_setup *setup)
{
	event_want_payload(setup, WANTS_ADDRESS, offsetof(struct sample_payload, peeks));
}

static const char *explain(int error)
{
	if (error == ENOSPC)
		return "the CPU's debug registers are all in use; watch fewer addresses, or detach the debugger";
	return NULL;
}

const struct event_kind watchpoint_kind = {
	.prefix = "mem:",
	.parse = parse,
	.for_each = for_each,
	.attachment = ATTACH_ON_EACH_CPU,
	.rate = RATE_THINNED,
	.programs = { "on_sample" },
	.describe = describe,
	.explain = explain,
	.blocks_samples = true,
	.traps_target = true,
	.decode = fields_decode_record,
};
