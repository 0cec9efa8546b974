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
