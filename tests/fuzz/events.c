/* The text of -e; then, after a zero byte, the fields of a tracepoint and its record. */
#include "base/buffer.h"
#include "event/fields.h"
#include "event/layout.h"
#include "event/plan.h"
#include "fuzz.h"

#define FIELDS 4
#define BYTES_PER_FIELD 3

static const char *no_tracefs(void)
{
	return NULL;
}

/*
 * Only the kernel writes formats, and libtraceevent parses them, so the text is kept well formed.
 */
static char *make_format(const u8 *choices)
{
	static const char *const fields[] = {
		"int a",     "const char * filename", "char a[4]",	   "u16 a[3]",
		"umode_t a", "__data_loc char[] a",   "__rel_loc u32[] a", "struct b a"
	};
	struct buffer text = {};

	buffer_printf(
		&text,
		"name: %s\nID: 1\nformat:\n\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n",
		choices[0] & 0x80 ? "sys_enter_openat" : "mock");
	for (int i = 0; i < FIELDS; i++, choices += BYTES_PER_FIELD)
		buffer_printf(&text, "\tfield:%s;\toffset:%u;\tsize:%u;\tsigned:%u;\n",
			      fields[choices[0] % ARRAY_SIZE(fields)], choices[1], choices[2],
			      choices[0] >> 6 & 1);
	buffer_add_text(&text, "\nprint fmt: \"\"\n");
	return buffer_text(&text);
}

static void decode_tracepoint(struct event_list *list, const u8 *data, size_t size)
{
	AUTO_FREE char *format = make_format(data);
	struct event *event = event_append(list, "mock", &tracepoint_kind);
	struct decoded_fields decoded = {};

	if (layout_parse(event, format) >= 0)
		fields_decode(&decoded, event, data, size);
	fields_deinit(&decoded);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	size_t used = MIN(strlen(text) + 1, size);
	struct event_list list = { .options.counting = size % 2,
				   .pmus.root = PMU_SYSFS,
				   .find_tracefs = no_tracefs };
	struct plan plan = {};

	if (!event_list_add(&list, text) && !event_list_finish(&list))
		plan_cpu(&plan, &list, 0);
	if (size - used >= (size_t)FIELDS * BYTES_PER_FIELD)
		decode_tracepoint(&list, data + used, size - used);
	free(plan.openings.items);
	event_list_deinit(&list);
	return 0;
}
