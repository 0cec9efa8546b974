#include "model/grouping.h"

#include "base/log.h"

static int add_key(struct grouping *grouping, const char *name, size_t length)
{
	struct selector added;
	const char *problem = selector_parse(&added, name, length);

	if (problem)
		return log_error("bad key '%.*s' for --by: %s", (int)length, name, problem);
	for (size_t i = 0; i < grouping->count; i++) {
		if (streq(grouping->keys[i].name, added.name))
			return 0;
	}
	if (grouping->count == MAX_GROUPING_KEYS)
		return log_error("--by takes at most %d keys", MAX_GROUPING_KEYS);
	grouping->keys[grouping->count++] = added;
	return 0;
}

int grouping_parse(struct grouping *grouping, const char *list)
{
	do {
		list += strspn(list, " ");

		size_t length = strcspn(list, ",");

		if (add_key(grouping, list, length))
			return -1;
		list += length;
	} while (*list++);
	return 0;
}

bool grouping_has(const struct grouping *grouping, const char *key_name)
{
	for (size_t i = 0; i < grouping->count; i++) {
		if (streq(grouping->keys[i].key->name, key_name))
			return true;
	}
	return false;
}

bool grouping_has_field(const struct grouping *grouping, const char *field_name)
{
	for (size_t i = 0; i < grouping->count; i++) {
		const char *field = selector_field(&grouping->keys[i]);

		if (field && streq(field, field_name))
			return true;
	}
	return false;
}
