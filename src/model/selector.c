#include "model/selector.h"

const char *selector_parse(struct selector *selector, const char *name, size_t length)
{
	if (length > MAX_SELECTOR_NAME)
		return "the name is too long";
	*selector = (struct selector){ .key = key_find("fields") };
	memcpy(selector->name, name, length);
	for (const struct key *key = sample_keys; key->name; key++) {
		const char *rest = after_prefix(selector->name, key->name);

		if (rest && (!*rest || (*rest == '.' && key->type == VALUE_OBJECT))) {
			selector->key = key;
			selector->field_start = rest - selector->name + (*rest == '.');
		}
	}
	if (!length)
		return "expected a key or a field";
	if (selector_field(selector) && !*selector_field(selector))
		return "expected a dot and a field's name after it";
	return NULL;
}

bool selector_get(const struct selector *selector, const struct subject *subject,
		  struct field *value)
{
	const char *name = selector_field(selector);

	if (!key_get(selector->key, subject, value))
		return false;
	if (!name || value->type != FIELD_OBJECT)
		return true;

	const struct field *field = fields_find(value->items, value->length, name);

	if (field)
		*value = *field;
	return field;
}

bool selector_is_in(const struct selector *selector, const struct sample *sample,
		    struct buffer *scratch)
{
	struct subject subject = subject_of(sample, scratch);
	struct field value;

	for (u32 i = 0; !selector_get(selector, &subject, &value); i++) {
		if (i == sample->depth || !key_is_of_frame(selector->key))
			return false;
		subject.frame = &sample->stack[i];
	}
	return true;
}

void selector_list_keys(struct buffer *out)
{
	for (const struct key *key = sample_keys; key->name; key++) {
		buffer_printf(out, "%s%s%s", key == sample_keys ? "" : ", ", key->name,
			      key->type == VALUE_OBJECT ? ".NAME" : "");
	}
}

void selector_suggest_keys(struct suggestions *near)
{
	for (const struct key *key = sample_keys; key->name; key++)
		suggest_offer(near, key->name);
}
