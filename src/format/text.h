/* Pieces of plain text that several formats share. Untrusted text is made safe for a terminal. */
#pragma once

#include "base/buffer.h"
#include "model/profile.h"

void text_add(struct buffer *out, const char *untrusted);
void text_add_padded(struct buffer *out, const char *untrusted, size_t columns);
void text_add_fields(struct buffer *out, const struct sample *sample);

/* "cpu-clock: 1.5 s in 150 samples; 3 more were lost" */
void text_add_event_total(struct buffer *out, const struct profile_event *event, enum side side,
			  enum escape_style style);

/* A time with its unit, or a count with commas. */
void text_add_amount(struct buffer *out, double amount, bool is_time);
