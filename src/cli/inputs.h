/* The kinds of input that `report` reads. */
#pragma once

#include "base/input.h"
#include "model/catalog.h"

/* Hands the samples of an open input to `sink`. `events` keeps their labels, across inputs. */
int inputs_read(struct input *input, struct catalog *events, struct sink *sink);
