#include "event/arguments.h"

#include <ctype.h>

#include "base/log.h"

/* The defaults for a result, and for an argument. */
enum {
	TYPE_LONG,
	TYPE_POINTER
};

static const struct argument_type {
	const char *name;
	enum field_type type;
	u16 size;
} types[] = {
	[TYPE_LONG] = { "long", FIELD_SIGNED, sizeof(u64) },
	[TYPE_POINTER] = { "pointer", FIELD_HEX, sizeof(u64) },
	{ "string", FIELD_TEXT, sizeof(u64) },
	{ "int", FIELD_SIGNED, sizeof(u32) },
	{ "unsigned", FIELD_UNSIGNED, sizeof(u32) },
	{ "size_t", FIELD_UNSIGNED, sizeof(u64) },
};

static const struct argument_type *find_type(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (streq(name, types[i].name))
			return &types[i];
	}
	return NULL;
}

char *arguments_cut(char *name)
{
	char *open = has_suffix(name, "]") ? strrchr(name, '[') : NULL;

	/* These brackets belong to the names of C++'s and Go's functions. */
	if (!open || streq(open, "[]") || streq(open, "[...]") || after_prefix(open, "[abi:") ||
	    after_prefix(open, "[go."))
		return NULL;
	name[strlen(name) - 1] = '\0';
	*open = '\0';
	return open + 1;
}

static void add_value(struct event *event, const char *name, const struct argument_type *type,
		      u32 index)
{
	array_push(&event->fields,
		   (struct field_layout){ .name = xstrdup(name),
					  .type = type->type,
					  .storage = type->type == FIELD_TEXT ? STORED_STRING :
										STORED_INLINE,
					  .offset = index * sizeof(u64),
					  .size = type->size });
}

static char *trim(char *text)
{
	for (size_t length = strlen(text); length && text[length - 1] == ' ';)
		text[--length] = '\0';
	return text + strspn(text, " ");
}

static bool is_identifier(const char *name)
{
	for (const char *next = name; *next; next++) {
		if (!isalnum((u8)*next) && *next != '_')
			return false;
	}
	return *name && !isdigit((u8)*name);
}

static bool has_field(const struct event *event, const char *name)
{
	array_for_each(field, &event->fields) {
		if (streq(field->name, name))
			return true;
	}
	return false;
}

/* Leaves the item's name in `*item`. Returns NULL once it has reported what is wrong. */
static const struct argument_type *parse_item(const struct event *event, char **item)
{
	char *rest = *item, *name = *item = trim(strsep(&rest, ":"));
	const struct argument_type *type = rest ? find_type(trim(rest)) : NULL;

	if (!is_identifier(name) || !type)
		log_note(
			"bad argument '%s%s%s' in '%s': write NAME:TYPE, or _ to skip one; the types are string, int, unsigned, long, size_t and pointer",
			name, rest ? ":" : "", rest ?: "", event->name);
	else if (has_field(event, name))
		log_note("'%s' has two arguments named '%s'", event->name, name);
	else
		return type;
	return NULL;
}

static int check_strings(const struct event *event)
{
	u32 strings = 0;

	array_for_each(field, &event->fields)
		strings += field->storage == STORED_STRING;
	if (strings > MAX_STRINGS)
		return log_error("'%s' has %u strings, and the limit is %d", event->name, strings,
				 MAX_STRINGS);
	return 0;
}

int arguments_add(struct event *event, const char *list, u32 count, bool has_result)
{
	const struct argument_type *result = &types[TYPE_LONG];
	AUTO_FREE char *copy = list ? xstrdup(list) : NULL;
	u32 index = 0;

	for (; !list && index < count; index++) {
		AUTO_FREE char *name = xasprintf("arg%u", index);

		add_value(event, name, &types[TYPE_POINTER], index);
	}
	for (char *rest = copy; rest;) {
		char *item = trim(strsep(&rest, ","));
		bool is_skipped = streq(item, "_");
		const struct argument_type *type = is_skipped ? NULL : parse_item(event, &item);

		if (!is_skipped && !type)
			return -1;
		if (streq(item, RESULT_FIELD) && !has_result)
			return log_error("'%s' has no result: call:FILE:FUNCTION has one",
					 event->name);
		if (type && streq(item, RESULT_FIELD))
			result = type;
		else if (index++ == count)
			return log_error("'%s' has too many arguments: it can give %u", event->name,
					 count);
		else if (type)
			add_value(event, item, type, index - 1);
	}
	if (has_result)
		add_value(event, RESULT_FIELD, result, RESULT_VALUE);
	event->has_typed_arguments = list;
	return check_strings(event);
}

int arguments_follow_go(struct event *event)
{
	u16 shift = 0;

	event->follows_go = true;
	array_for_each(field, &event->fields) {
		if (streq(field->name, RESULT_FIELD))
			continue;
		field->offset += shift;

		u16 length_size = field->storage == STORED_STRING ? sizeof(u64) : 0;

		shift += length_size;
		if (field->offset + length_size >= CALL_ARGS * sizeof(u64))
			return log_error(
				"'%s' has too many arguments: it can give %d registers, and Go takes two for a string",
				event->name, CALL_ARGS);
	}
	return 0;
}

void arguments_describe(const struct event *event, u32 index UNUSED, const struct bpf_setup *setup)
{
	struct event_state *state = setup->state;

	state->fixed_size = fields_fixed_size(event);
	state->flags |= event->follows_go ? FOLLOWS_GO : 0;
	array_for_each(field, &event->fields) {
		if (field->storage == STORED_STRING)
			state->string_values[state->string_count++] = field->offset / sizeof(u64);
	}
	setup->settings->has_strings |= state->string_count;
}

/* BPF cannot fault a page in, so a string that it could not read is left as its pointer. */
void arguments_decode(struct decoded_fields *out, const struct event *event,
		      const struct record *record)
{
	fields_decode_record(out, event, record);
	if (record->payload_size <= sizeof(struct values_payload))
		return;
	for (size_t i = 0; i < event->fields.count; i++) {
		if (event->fields.items[i].storage == STORED_STRING &&
		    out->fields.items[i].type == FIELD_HEX)
			out->unread_strings |= 1U << i;
	}
}

void arguments_describe_call(const struct event *event, bool saves_strings,
			     const struct bpf_setup *setup)
{
	struct settings *settings = setup->settings;

	arguments_describe(event, 0, setup);
	if (!saves_strings)
		return;
	setup->state->flags |= SAVES_STRINGS;
	settings->saved_strings = MAX(settings->saved_strings, setup->state->string_count);
}
