/* The places of saved frames: each distinct one is made once, and gets its file's build id. */
#pragma once

#include "base/buffer.h"
#include "base/pool.h"
#include "model/sample.h"

/* A frame without "build_id" has the last one that was given for its path. */
struct saved_file {
	const char *build_id;
};

struct saved_frame {
	struct frame frame;
	struct saved_file *file;
	bool states_build_id;
};

/* Zeroed, it is empty. */
struct saved_places {
	struct pool identities, texts;
	ARRAY(struct place *) places;	  /* by identity */
	ARRAY(struct saved_frame) frames; /* by text */
	size_t bytes;

	struct pool paths, build_ids;
	ARRAY(struct saved_file *) files; /* by path */
	struct buffer identity, scratch;
};

/* Sets the place of `saved->frame` to a lasting copy of `wanted`, and sets `saved->file`. */
void saved_places_intern(struct saved_places *places, struct saved_frame *saved,
			 struct place wanted);

/* A frame whose text was seen before need not be parsed again. Returns NULL for a new one. */
const struct frame *saved_places_recall(struct saved_places *places, const char *text,
					size_t length);
void saved_places_remember(struct saved_places *places, const char *text, size_t length,
			   const struct saved_frame *saved);

/* Frees every place, if they have grown many. Call it between samples. */
void saved_places_trim(struct saved_places *places);

/* Call it where another recording begins. */
void saved_places_forget_build_ids(struct saved_places *places);

void saved_places_deinit(struct saved_places *places);
