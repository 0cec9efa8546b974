#include "format/members.h"

void members_add(struct members *members, const char *name, enum action action,
		 const struct key *key)
{
	char *quoted = xasprintf("\"%s\":", name);

	array_push(&members->all, (struct member){ .name = name,
						   .action = action,
						   .key = key,
						   .quoted = quoted,
						   .quoted_length = strlen(quoted) });
}

void members_add_key(struct members *members, const struct key *key)
{
	enum action action = READ_KEY;

	if (streq(key->name, "time"))
		action = READ_TIME;
	else if (streq(key->name, "ip"))
		action = READ_IP;
	else if (streq(key->name, "build_id"))
		action = READ_BUILD_ID;
	else if (streq(key->name, "period"))
		action = READ_PERIOD;
	members_add(members, key_short_name(key), action, key);
}

void members_deinit(struct members *members)
{
	array_for_each(member, &members->all) {
		free(member->quoted);
		free(member->fields.items);
		free(member->items.items);
	}
	free(members->all.items);
}

struct member *members_find(struct members *members, const char *name)
{
	array_for_each(member, &members->all) {
		if (name[0] == member->name[0] && streq(name, member->name))
			return member;
	}
	return &members->other;
}

/* A value of a kind that tgprof never writes becomes null. */
static struct field read_scalar(struct scanner *scanner)
{
	char next = scan_peek(scanner);
	struct field field = {};
	bool is_negative;

	if (next == '"')
		return field_of_text(NULL, scan_string(scanner));
	if (next != '-' && (next < '0' || next > '9')) {
		scan_skip(scanner);
	} else if (scan_integer(scanner, &field.number, &is_negative)) {
		field.type = is_negative ? FIELD_SIGNED : FIELD_UNSIGNED;
		field.number = is_negative ? -field.number : field.number;
	}
	return field;
}

static struct field read_array(struct scanner *scanner, struct member *member)
{
	struct field field = { .type = FIELD_ARRAY, .number = member->items.count };

	for (bool first = true; scan_next(scanner, '[', &first); field.length++)
		array_push(&member->items, read_scalar(scanner));
	return field;
}

static struct field read_object(struct scanner *scanner, struct member *member)
{
	member->fields.count = member->items.count = 0;
	for (bool first = true; scan_next(scanner, '{', &first);) {
		const char *name = scan_key(scanner);
		struct field field = scan_peek(scanner) == '[' ? read_array(scanner, member) :
								 read_scalar(scanner);

		field.name = name;
		array_push(&member->fields, field);
	}
	fields_link_items(member->fields.items, member->fields.count, member->items.items);
	return (struct field){ .type = FIELD_OBJECT,
			       .length = member->fields.count,
			       .items = member->fields.items };
}

struct field member_read(struct member *member, struct scanner *scanner)
{
	if (scan_peek(scanner) == 'n' && scan_null(scanner))
		return (struct field){};
	switch (member->key->type) {
	case VALUE_NUMBER:
		return (struct field){ .type = FIELD_UNSIGNED, .number = scan_unsigned(scanner) };
	case VALUE_ADDRESS:
		return (struct field){ .type = FIELD_HEX, .number = scan_hex(scanner) };
	case VALUE_TIME:
		return (struct field){ .type = FIELD_UNSIGNED, .number = scan_seconds(scanner) };
	case VALUE_BOOL:
		return (struct field){ .type = FIELD_BOOL, .number = scan_bool(scanner) };
	case VALUE_OBJECT:
		return read_object(scanner, member);
	default:
		return field_of_text(NULL, scan_string(scanner));
	}
}

void member_read_into(struct member *member, struct scanner *scanner, void *holder)
{
	struct field value = member_read(member, scanner);

	key_set(member->key, holder, &value);
}
