/* Pieces of plain text that several formats share. Untrusted text is made safe for a terminal. */
#pragma once

#include "base/buffer.h"
#include "model/profile.h"

void text_add(struct buffer *out, const char *untrusted);
void text_add_padded(struct buffer *out, const char *untrusted, size_t columns);

/* Each UTF-8 character is taken to fill one column. */
size_t text_width(const char *text, size_t length);

/* The number of bytes at the start of the text that fill no more than `columns`. */
size_t text_length_within(const char *text, size_t columns);

/* A key's name, in capitals. */
void text_add_heading(struct buffer *out, const char *name);

/* "cpu-clock: 1.5 s in 150 samples; 3 more were lost" */
void text_add_event_total(struct buffer *out, const struct profile_event *event,
			  enum escape_style style);

/* "+12.5%", "new" or "gone" */
void text_add_change(struct buffer *out, double before, double after);

/* "; the base has 1.2 s in 120 samples", with its losses and any scale */
void text_add_base_total(struct buffer *out, const struct profile *profile,
			 const struct profile_event *event);

/* Nanoseconds, to three digits or more, in the unit that suits them. */
void text_add_length(struct buffer *out, double ns);

/* A time with its unit, or a count with commas. */
void text_add_amount(struct buffer *out, double amount, enum unit unit);
