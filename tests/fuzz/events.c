/* The text of -e; then, after a zero byte, a tracepoint's format, and after another its record. */
#include "event/fields.h"
#include "event/layout.h"
#include "event/plan.h"
#include "fuzz.h"

static const char *no_tracefs(void)
{
	return NULL;
}

static void decode_tracepoint(struct event_list *list, const char *format, const u8 *record,
			      size_t size)
{
	struct event *event = event_append(list, "mock", EVENT_TRACEPOINT);
	struct decoded_fields decoded = {};

	if (layout_parse(event, format) >= 0)
		fields_decode(&decoded, event, record, size);
	fields_deinit(&decoded);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	size_t used = MIN(strlen(text) + 1, size);
	AUTO_FREE char *format = xstrndup((const char *)data + used, size - used);
	struct event_list list = { .options.counting = size % 2,
				   .pmus.root = PMU_SYSFS,
				   .find_tracefs = no_tracefs };
	struct plan plan = {};

	if (!event_list_add(&list, text) && !event_list_finish(&list))
		plan_cpu(&plan, &list, 0);
	used = MIN(used + strlen(format) + 1, size);
	if (*format)
		decode_tracepoint(&list, format, data + used, size - used);
	free(plan.openings.items);
	event_list_deinit(&list);
	return 0;
}
