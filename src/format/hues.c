#include "format/hues.h"

u32 hue_of_label(const struct labels *labels, u32 id)
{
	static const u32 by_kind[] = {
		[LABEL_GROUP] = 210, [LABEL_USER] = 14,		[LABEL_KERNEL] = 190,
		[LABEL_JIT] = 95,    [LABEL_MARKER] = 315,	[LABEL_STATE] = 330,
		[LABEL_WAKER] = 130, [LABEL_WAKER_FRAME] = 130,
	};
	static const struct {
		const char *name;
		u32 hue;
	} states[] = {
		{ "[sleeping]", 250 }, { "[io]", 170 },	       { "[runqueue]", 0 },
		{ "[preempted]", 55 }, { "[throttled]", 305 },
	};
	u32 kind = label_get(labels, id)->kind;

	for (size_t i = 0; kind == LABEL_STATE && i < ARRAY_SIZE(states); i++) {
		if (streq(label_name(labels, id), states[i].name))
			return states[i].hue;
	}
	/* The other kinds stand for numbers, and are never drawn. */
	return kind < ARRAY_SIZE(by_kind) ? by_kind[kind] : 0;
}
