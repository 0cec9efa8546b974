/* Reads folded stacks: on each line, frames from the root on, between semicolons, and a weight. */
#pragma once

#include "base/input.h"
#include "model/catalog.h"

bool folded_input_recognises(const struct input *input);

/* Each distinct stack becomes one sample, of the event "samples". */
int folded_input_read(struct input *input, struct catalog *events, struct sink *sink);
