/*
 * From one JSON object to a sample or a loss. Keys may come in any order, and unknown ones are
 * skipped.
 */
#pragma once

#include "base/pool.h"
#include "model/catalog.h"
#include "format/scanner.h"

#define MAX_DISTINCT_EVENTS 65536

/* Zeroed, it is ready. Its event labels last until it is destroyed. */
struct decoder {
	struct catalog *events;

	/*
	 * Each distinct place is made once, and a frame whose text was seen before is not parsed
	 * again.
	 */
	struct pool place_keys, frame_texts;
	ARRAY(struct place *) places;
	ARRAY(struct frame) frames_by_text;
	size_t cached_bytes;

	struct buffer key;
	ARRAY(struct frame) stack;
	ARRAY(struct field) fields, items;
};

/* Hands the object to `sink`, unless the scanner fails. */
void decode_object(struct decoder *decoder, struct scanner *scanner, struct sink *sink);
void decoder_deinit(struct decoder *decoder);
