/* Reads what `perf record` writes, to a file or to a pipe. */
#pragma once

#include "base/input.h"
#include "model/catalog.h"

/* A recording that is cut short is reported, and is no failure. */
int perfdata_read(struct input *input, struct catalog *events, struct sink *sink);
