#include "model/grouping.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/suggest.h"

const char *const key_names[] = { "process", "thread", "comm", "cgroup",    "sym",  "dso",
				  "line",    "region", "page", "cacheline", "data", "node" };

static int add_key(struct grouping *grouping, const char *name)
{
	struct suggestions near = { .typed = name };

	for (enum key key = 0; key < KEY_KINDS; key++) {
		if (streq(name, key_names[key])) {
			if (!grouping_has(grouping, key, key))
				grouping->keys[grouping->count++] = key;
			return 0;
		}
		suggest_offer(&near, key_names[key]);
	}
	return log_error(
		"unknown key '%s' for --by: %s", name,
		suggest_text(
			&near,
			"use process, thread, comm, cgroup, sym, dso, line, region, page, cacheline, data or node"));
}

int grouping_parse(struct grouping *grouping, const char *list)
{
	AUTO_FREE char *copy = xstrdup(list);

	for (char *rest = copy; rest;) {
		if (add_key(grouping, strsep(&rest, ",")))
			return -1;
	}
	return 0;
}

bool grouping_has(const struct grouping *grouping, enum key first, enum key last)
{
	for (size_t i = 0; i < grouping->count; i++) {
		if (grouping->keys[i] >= first && grouping->keys[i] <= last)
			return true;
	}
	return false;
}
