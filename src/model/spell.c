#include "model/spell.h"

#define MAX_ERRNO 4095

static void spell_items(struct buffer *out, const struct field *field)
{
	bool is_object = field->type == FIELD_OBJECT;

	buffer_add_char(out, is_object ? '{' : '[');
	for (u32 i = 0; i < field->length; i++) {
		if (i)
			buffer_add_char(out, ',');
		if (is_object)
			buffer_printf(out, "%s=", field->items[i].name);
		spell_field(out, &field->items[i]);
	}
	buffer_add_char(out, is_object ? '}' : ']');
}

void spell_field(struct buffer *out, const struct field *field)
{
	if (field->type == FIELD_NULL) {
		buffer_add_text(out, "null");
	} else if (field->type == FIELD_BOOL) {
		buffer_add_text(out, field->number ? "true" : "false");
	} else if (field->type == FIELD_TEXT) {
		buffer_add(out, field->text, field->length);
	} else if (field->type == FIELD_ARRAY || field->type == FIELD_OBJECT) {
		spell_items(out, field);
	} else if (field_is_exact_integer(field)) {
		buffer_add_signed(out, (s64)field->number);
	} else {
		buffer_add_text(out, "0x");
		buffer_add_hex(out, field->number);
	}
}

const char *error_name_of(const struct event_label *event, const struct field *field)
{
	s64 result = (s64)field->number;

	if (!event->is_call || field->type != FIELD_SIGNED || result >= 0 || result < -MAX_ERRNO)
		return NULL;
	/* A function's -1 need not mean EPERM. */
	if (!field->name || !streq(field->name, RESULT_FIELD) ||
	    !after_prefix(event->name, SYSCALL_PREFIX))
		return NULL;
	return strerrorname_np((int)-result);
}

void spell_function(struct buffer *out, const struct place *place)
{
	if (place->sym && *place->sym)
		buffer_add_text(out, place->sym);
	else if (!place->dso || (place->dso[0] == '[' && !place->func))
		buffer_add_text(out, place->dso ?: UNKNOWN_NAME);
	else if (place->func)
		buffer_printf(out, "[%s+%#lx]", basename(place->dso), place->func);
	else
		buffer_printf(out, "[%s]", basename(place->dso));
}
