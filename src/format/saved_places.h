/* The places of saved frames: each distinct one is made once, and gets its file's build id. */
#pragma once

#include "base/buffer.h"
#include "base/pool.h"
#include "model/keys.h"

/* A frame without "build_id" has the last one that was given for its path. */
struct saved_file {
	const char *build_id;
};

struct saved_frame {
	struct frame frame;
	struct saved_file *file;
	bool states_build_id;
	const struct pool_item *text; /* once remembered */
};

struct saved_places {
	ARRAY(const struct key *) keys; /* those of a place */
	struct pool identities, texts;
	ARRAY(struct place *) places;	  /* by identity */
	ARRAY(struct saved_frame) frames; /* by text */
	u32 *guesses;			  /* each a number in `texts` plus one, or 0 */
	size_t bytes;

	struct pool paths, build_ids;
	ARRAY(struct saved_file *) files; /* by path */
	struct buffer identity, scratch;
};

void saved_places_init(struct saved_places *places);

/* Sets the place of `saved->frame` to a lasting copy of `wanted`, and sets `saved->file`. */
void saved_places_intern(struct saved_places *places, struct saved_frame *saved,
			 struct place wanted);

/* How many bytes at a text must be readable, even past its end. */
#define GUESS_BYTES 24

/*
 * A frame whose text was seen before need not be parsed again. Its first bytes, which hold its
 * address, nearly always tell which text it is; `after` tells apart frames that share an address.
 */
u32 *saved_places_guess(struct saved_places *places, const char *text, const struct frame *after);

/* Returns the guessed frame, if its text is at `text`, and ends before `end`. Otherwise NULL. */
const struct saved_frame *saved_places_confirm(struct saved_places *places, u32 guess,
					       const char *text, const char *end);

/* Both return the right guess for the whole text of a frame. The first returns 0 for a new text. */
u32 saved_places_find(const struct saved_places *places, const char *text, size_t length);
u32 saved_places_remember(struct saved_places *places, const char *text, size_t length,
			  const struct saved_frame *saved);

/* Frees every place, if they have grown many. Call it between samples. */
void saved_places_trim(struct saved_places *places);

/* Call it where another recording begins. */
void saved_places_forget_build_ids(struct saved_places *places);

void saved_places_deinit(struct saved_places *places);
