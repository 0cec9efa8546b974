/* Reads saved samples: JSON objects one after another or in arrays, compressed or not. */
#pragma once

#include "format/decode.h"

#define MAX_OBJECT_BYTES (64 * MIB)

/*
 * Takes over `fd`. `name` is for messages. An unfinished last object is reported, and is no
 * failure.
 */
int reader_read(struct decoder *decoder, int fd, const char *name, struct sink *sink);
