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

static bool has_line(const struct sample *sample)
{
	for (u32 i = 0; i < sample->depth; i++) {
		if (sample->stack[i].place->file)
			return true;
	}
	return sample->leaf.place->file;
}

static bool has_key(const struct sample *sample, enum key key)
{
	switch (key) {
	case KEY_PROCESS:
		return sample->pid;
	case KEY_THREAD:
		return sample->tid;
	case KEY_CGROUP:
		return fields_find(sample->extras, sample->extra_count, "cgroup");
	case KEY_LINE:
		return has_line(sample);
	case KEY_REGION ... KEY_NODE:
		return sample->has_datum;
	default:
		return true;
	}
}

void grouping_drop_keys_of(struct grouping *grouping, const struct sample *sample)
{
	size_t kept = 0;

	for (size_t i = 0; i < grouping->count; i++) {
		if (!has_key(sample, grouping->keys[i]))
			grouping->keys[kept++] = grouping->keys[i];
	}
	grouping->count = kept;
}

bool grouping_has(const struct grouping *grouping, enum key first, enum key last)
{
	for (size_t i = 0; i < grouping->count; i++) {
		if (grouping->keys[i] >= first && grouping->keys[i] <= last)
			return true;
	}
	return false;
}
