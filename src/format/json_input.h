/* Reads saved samples: JSON objects one after another, or in arrays. */
#pragma once

#include "base/input.h"
#include "model/catalog.h"

#define MAX_OBJECT_BYTES (64 * MIB)

bool json_input_recognises(const struct input *input);

/* An unfinished last object is reported, and is no failure. */
int json_input_read(struct input *input, struct catalog *events, struct sink *sink);
