#include "event/layout.h"

#include <errno.h>
#include <traceevent/event-parse.h>

#include "base/fs.h"
#include "bpf/records.h"
#include "event/fields.h"
#include "event/syscall.h"

/* Every record starts with a word of common fields, which BPF programs cannot see. */
#define FIRST_VISIBLE_OFFSET 8
#define MAX_RECORD_SIZE 8192

/* The kernel keeps many addresses in unsigned longs, which only their names give away. */
static bool is_address(const struct tep_format_field *field)
{
	static const char *const names[] = { "ip",    "call_site", "caller",   "brk",
					     "start", "end",	   "vm_start", "vm_end",
					     "ptr",   "newsp",	   "tls" };

	if (strchr(field->type, '*'))
		return true;
	if (!strstr(field->type, "unsigned long") && !strstr(field->type, "64"))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (streq(field->name, names[i]))
			return true;
	}
	return strstr(field->name, "addr") || has_suffix(field->name, "_ip");
}

static bool is_number_size(u32 size)
{
	return size && size <= sizeof(u64) && powerof2(size);
}

static struct field_layout layout_of(const struct tep_format_field *field)
{
	struct field_layout layout = { .name = xstrdup(field->name),
				       .offset = field->offset,
				       .size = field->size };
	bool is_array = field->flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC);

	if (field->flags & TEP_FIELD_IS_DYNAMIC)
		layout.storage =
			field->flags & TEP_FIELD_IS_RELATIVE ? STORED_RELATIVE : STORED_DYNAMIC;
	/*
	 * libtraceevent takes u8 arrays for strings too, though they hold such things as IP
	 * addresses.
	 */
	if (is_array && strstr(field->type, "char") && !strstr(field->type, "unsigned") &&
	    !strchr(field->type, '*')) {
		layout.type = FIELD_TEXT;
		return layout;
	}
	layout.type = is_address(field)			 ? FIELD_HEX :
		      field->flags & TEP_FIELD_IS_SIGNED ? FIELD_SIGNED :
							   FIELD_UNSIGNED;
	if (is_array || !is_number_size(field->size))
		layout.item_size =
			is_array && is_number_size(field->elementsize) ? field->elementsize : 1;
	return layout;
}

static int add_fields(struct event *event, const struct tep_event *parsed)
{
	bool is_syscall =
		after_prefix(parsed->name, "sys_enter_") || after_prefix(parsed->name, "sys_exit_");

	for (const struct tep_format_field *field = parsed->format.fields; field;
	     field = field->next) {
		if (field->size < 0 || field->offset < 0 ||
		    !range_fits(field->offset, field->size, MAX_RECORD_SIZE))
			return -1;
		/*
		 * Recent kernels list copies of a call's strings, which BPF programs are not given.
		 */
		if (field->offset < FIRST_VISIBLE_OFFSET ||
		    (is_syscall && field->flags & TEP_FIELD_IS_DYNAMIC))
			continue;

		struct field_layout layout = layout_of(field);

		if (is_syscall)
			syscall_narrow_argument(&layout, field->type);
		array_push(&event->fields, layout);
	}
	return parsed->id;
}

int layout_parse(struct event *event, const char *format)
{
	/*
	 * The print format is most of the parsing time, and many use macros that no parser knows.
	 */
	const char *print = strstr(format, "\nprint fmt:");
	AUTO_FREE char *text =
		xasprintf("%.*s\nprint fmt: \"\"\n", print ? (int)(print - format) : 0, format);
	struct tep_handle *parser = tep_alloc();
	struct tep_event *parsed = NULL;
	int id = -1;

	if (parser) {
		tep_set_loglevel(TEP_LOG_NONE);
		tep_set_long_size(parser, sizeof(long));
		if (!tep_parse_format(parser, &parsed, text, strlen(text), "") && parsed)
			id = add_fields(event, parsed);
		tep_free(parser);
	}
	if (id < 0)
		fs_exit_if_exhausted(errno);
	return id;
}

#define SWITCH_FIELD(name)                                         \
	{                                                          \
#name, offsetof(struct switch_payload, name),      \
			sizeof(((struct switch_payload *)0)->name) \
	}

static const struct switch_field {
	const char *name;
	u16 offset, size;
} switch_fields[] = {
	SWITCH_FIELD(prev_comm),  SWITCH_FIELD(prev_pid),  SWITCH_FIELD(prev_prio),
	SWITCH_FIELD(prev_state), SWITCH_FIELD(next_comm), SWITCH_FIELD(next_pid),
	SWITCH_FIELD(next_prio),
};

/* A kernel whose sched_switch has other fields stays on the classic path. */
static void use_raw_switch(struct event *event)
{
	if (event->fields.count != ARRAY_SIZE(switch_fields))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(switch_fields); i++) {
		if (!streq(event->fields.items[i].name, switch_fields[i].name))
			return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(switch_fields); i++) {
		event->fields.items[i].storage = STORED_INLINE;
		event->fields.items[i].offset = switch_fields[i].offset;
		event->fields.items[i].size = switch_fields[i].size;
	}
	event->kind = EVENT_SWITCH;
}

/* The format's first field is the call's number, and the rest are its arguments or its result. */
static void use_raw_syscall(struct event *event, enum event_kind kind, const char *call)
{
	int number = syscall_number(call);
	u32 strings = 0;

	if (number < 0 || !event->fields.count ||
	    event->fields.count > 1 + (kind == EVENT_SYS_ENTER ? SYSCALL_ARGS : 1))
		return;
	event->kind = kind;
	event->syscall_number = number;
	event->fields.items[0].storage = STORED_SYSCALL_NUMBER;
	for (size_t i = 1; i < event->fields.count; i++) {
		struct field_layout *field = &event->fields.items[i];

		field->offset = (i - 1) * sizeof(u64);
		if (field->type == FIELD_HEX && strings < MAX_SYSCALL_STRINGS &&
		    syscall_is_string(call, field->name)) {
			field->storage = STORED_SYSCALL_STRING;
			field->type = FIELD_TEXT;
			strings++;
		}
	}
}

void layout_use_raw_path(struct event *event, const char *tracepoint)
{
	const char *entered = after_prefix(tracepoint, "syscalls:sys_enter_");
	const char *left = after_prefix(tracepoint, "syscalls:sys_exit_");

	if (entered || left)
		use_raw_syscall(event, entered ? EVENT_SYS_ENTER : EVENT_SYS_EXIT, entered ?: left);
	else if (streq(tracepoint, "sched:sched_switch"))
		use_raw_switch(event);
}

static bool is_task_id(const struct field_layout *field)
{
	static const char *const names[] = { "pid", "tid", "tgid" };
	const char *underscore = strrchr(field->name, '_');

	/* Drivers use the same names for other things, but not with the type of a pid_t. */
	if (field->type != FIELD_SIGNED || field->size != sizeof(pid_t) || field->item_size)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (streq(underscore ? underscore + 1 : field->name, names[i]))
			return true;
	}
	return false;
}

void layout_mark_host_ids(struct event *event)
{
	for (size_t i = 0, count = event->fields.count; i < count; i++) {
		struct field_layout *field = &event->fields.items[i], host = *field;

		if (!is_task_id(field))
			continue;
		host.name = xasprintf("host_%s", field->name);
		field->offset = FIELD_ABSENT;
		array_push(&event->fields, host);
	}
}
