/* Decodes a record's payload into named values. */
#pragma once

#include "event/event.h"

/* An offset that is beyond every payload, for a field that is always null. */
#define FIELD_ABSENT UINT16_MAX

/* Storage that is reused from one sample to the next. Zeroed, it is empty. */
struct decoded_fields {
	ARRAY(struct field) fields, items;
	u32 unread_strings; /* a bit for each field that points to a string which BPF could not read
			     */
};

/*
 * The values point into `payload`. A system call's string that BPF could not read is left as the
 * pointer, in hex.
 */
void fields_decode(struct decoded_fields *out, const struct event *event, const u8 *payload,
		   size_t size);
void fields_decode_record(struct decoded_fields *out, const struct event *event,
			  const struct record *record);
void fields_deinit(struct decoded_fields *decoded);

/* Adds the registers that hold a call's first arguments, where the registers start at `offset`. */
void fields_add_arguments(struct event *event, size_t offset);

/* Where the last field ends, not counting what a dynamic one points to. */
u16 fields_fixed_size(const struct event *event);
