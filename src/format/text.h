/* Lines for people to read. */
#pragma once

#include "format/writer.h"

extern const struct format text_format;

/* These serve the other formats that are plain text. */
void text_add(struct buffer *out, const char *untrusted);
void text_add_fields(struct buffer *out, const struct sample *sample);
