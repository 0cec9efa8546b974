#include "event/fields.h"

#include "bpf/records.h"

static u64 read_number(const u8 *bytes, size_t size, enum field_type type)
{
	u32 unused_bits = (64 - 8 * size) % 64;
	u64 value = 0;

	/* Constant sizes keep these copies inline. */
	if (size == sizeof(u64))
		memcpy(&value, bytes, sizeof(u64));
	else if (size == sizeof(u32))
		memcpy(&value, bytes, sizeof(u32));
	else
		memcpy(&value, bytes, size);
	return type == FIELD_SIGNED ? (u64)((s64)(value << unused_bits) >> unused_bits) : value;
}

static void decode_text(struct field *field, const void *text, size_t room)
{
	field->type = FIELD_TEXT;
	field->text = text;
	field->length = strnlen(text, room);
}

static void decode_string(struct field *field, const struct field_layout *layout, const u8 *payload,
			  size_t size, u32 index)
{
	const struct values_payload *call = (const void *)payload;

	if (size > sizeof(*call) && call->readable[index]) {
		decode_text(field, call->slots + (size_t)index * call->slot_size, call->slot_size);
		return;
	}
	field->number = read_number(payload + layout->offset, sizeof(u64), FIELD_HEX);
	field->type = field->number ? FIELD_HEX : FIELD_NULL;
}

static void decode_array(struct decoded_fields *out, struct field *field,
			 const struct field_layout *layout, const u8 *bytes, size_t size)
{
	field->type = FIELD_ARRAY;
	field->number = out->items.count;
	field->length = size / layout->item_size;
	for (size_t i = 0; i < field->length; i++) {
		u64 number =
			read_number(bytes + i * layout->item_size, layout->item_size, layout->type);

		array_push(&out->items, (struct field){ .type = layout->type, .number = number });
	}
}

static void decode_stored(struct decoded_fields *out, struct field *field,
			  const struct field_layout *layout, const u8 *payload, size_t size)
{
	u32 offset = layout->offset, length = layout->size;

	if (layout->storage != STORED_INLINE) {
		u32 location = length == sizeof(u32) ?
				       read_number(payload + offset, sizeof(u32), FIELD_UNSIGNED) :
				       0;

		offset = (location & 0xffff) +
			 (layout->storage == STORED_RELATIVE ? offset + length : 0);
		length = location >> 16;
		if (!range_fits(offset, length, size))
			return;
	}
	if (layout->type == FIELD_TEXT) {
		decode_text(field, payload + offset, length);
	} else if (layout->item_size) {
		decode_array(out, field, layout, payload + offset, length);
	} else {
		field->type = layout->type;
		field->number = read_number(payload + offset, length, layout->type);
	}
}

void fields_decode(struct decoded_fields *out, const struct event *event, const u8 *payload,
		   size_t size)
{
	u32 strings = 0;

	array_reserve(&out->fields, event->fields.count);
	out->fields.count = out->items.count = 0;
	array_for_each(layout, &event->fields) {
		struct field *field = &out->fields.items[out->fields.count++];

		*field = (struct field){ .name = layout->name, .type = FIELD_NULL };
		if (layout->storage == STORED_SYSCALL_NUMBER) {
			field->type = FIELD_SIGNED;
			field->number = event->syscall_number;
		} else if (!range_fits(layout->offset, layout->size, size)) {
			continue;
		} else if (layout->storage == STORED_STRING) {
			decode_string(field, layout, payload, size, strings++);
		} else {
			decode_stored(out, field, layout, payload, size);
		}
	}
	fields_link_items(out->fields.items, out->fields.count, out->items.items);
}

void fields_decode_record(struct decoded_fields *out, const struct event *event,
			  const struct record *record)
{
	fields_decode(out, event, (const u8 *)(record + 1), record->payload_size);
}

void fields_add_arguments(struct event *event, size_t offset)
{
	static const size_t words[] = CALL_ARG_WORDS;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		array_push(&event->fields,
			   (struct field_layout){ .name = xasprintf("arg%zu", i),
						  .type = FIELD_HEX,
						  .offset = offset + words[i] * sizeof(u64),
						  .size = sizeof(u64) });
	}
}

void fields_deinit(struct decoded_fields *decoded)
{
	free(decoded->fields.items);
	free(decoded->items.items);
}

u16 fields_fixed_size(const struct event *event)
{
	u16 size = 0;

	array_for_each(field, &event->fields) {
		if (field->offset != FIELD_ABSENT)
			size = MAX(size, field->offset + field->size);
	}
	return size;
}
