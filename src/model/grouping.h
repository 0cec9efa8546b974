/* The keys of --by. */
#pragma once

#include "model/sample.h"

enum key {
	KEY_PROCESS,
	KEY_THREAD,
	KEY_COMM,
	KEY_CGROUP,
	/* Of a frame. */
	KEY_SYM,
	KEY_DSO,
	KEY_LINE,
	/* Of a data address. */
	KEY_REGION,
	KEY_PAGE,
	KEY_CACHELINE,
	KEY_DATA,
	KEY_NODE,
	KEY_KINDS,
};

extern const char *const key_names[KEY_KINDS];

struct grouping {
	enum key keys[KEY_KINDS];
	size_t count;
};

/* Appends the keys of a list such as "thread,sym". */
int grouping_parse(struct grouping *grouping, const char *list);

/* Removes the keys that were recorded for this sample, even if as unknown. */
void grouping_drop_keys_of(struct grouping *grouping, const struct sample *sample);

/* Whether it has any key from `first` to `last`. */
bool grouping_has(const struct grouping *grouping, enum key first, enum key last);
