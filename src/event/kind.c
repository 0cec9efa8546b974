#include "event/kind.h"

const struct event_kind *const event_kinds[] = {
#define EVENT_KIND(name) &name,
#include "event/kinds.def"
	NULL,
};
