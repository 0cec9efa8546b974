#include "model/unit.h"

/* The two words, with any modifiers or terms after them. */
static bool is_named(const char *name, const char *first_word, const char *second_word)
{
	const char *rest = after_prefix(name, first_word);

	rest = rest && (*rest == '-' || *rest == '_') ? after_prefix(rest + 1, second_word) : NULL;
	return rest && (!*rest || *rest == ':' || *rest == '/');
}

struct event_label unit_told_by_name(const char *name)
{
	bool is_off_cpu = is_named(name, "off", "cpu");
	bool is_clock = is_named(name, "cpu", "clock") || is_named(name, "task", "clock");
	bool is_call = after_prefix(name, "call:") || after_prefix(name, SYSCALL_PREFIX);

	return (struct event_label){ .name = name,
				     .unit = is_off_cpu || is_clock || is_call ? UNIT_NS :
										 UNIT_COUNT,
				     .is_off_cpu = is_off_cpu,
				     .is_call = is_call };
}

bool unit_goes_without_saying(const struct event_label *event)
{
	struct event_label told = unit_told_by_name(event->name);

	return event->source_tells_unit || unit_means_the_same(event, &told);
}
