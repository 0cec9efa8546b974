/*
 * From one JSON object to a sample or a loss. Keys may come in any order, and unknown ones are
 * skipped.
 */
#pragma once

#include "format/scanner.h"
#include "model/catalog.h"

#define MAX_DISTINCT_EVENTS 65536

/* One decoder reads one input. */
struct decoder *decoder_create(struct catalog *events);
void decoder_destroy(struct decoder *decoder);

/* Hands the object to `sink`, unless the scanner fails. */
void decode_object(struct decoder *decoder, struct scanner *scanner, struct sink *sink);
