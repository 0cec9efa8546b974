/* Reads saved frames: those of a stack, and the sample's own, whose keys are among the line's. */
#pragma once

#include "format/members.h"
#include "format/saved_places.h"

struct frame_reader {
	struct members of_frame;
	struct saved_places places;
};

struct saved_stack {
	ARRAY(struct frame) frames;
};

/* A frame as it is being read. */
struct frame_draft {
	struct saved_frame saved;
	struct place place;
};

struct leaf_draft {
	struct frame_draft frame;
	const char *start, *end; /* of its text; `start` is NULL unless that is all in a row */
	bool has_keys, is_interned;
};

void frame_reader_init(struct frame_reader *reader);
void frame_reader_deinit(struct frame_reader *reader);

/* Replaces the stack's frames with those of the array that comes next. */
void frame_reader_read_stack(struct frame_reader *reader, struct scanner *scanner,
			     struct saved_stack *stack);

/* `end_of_last_value` is that of the line's member before this one. */
void frame_reader_read_leaf_key(struct frame_reader *reader, struct scanner *scanner,
				struct member *member, struct leaf_draft *leaf,
				const char *end_of_last_value);

/* Gives the leaf its lasting place. A build id that it states holds from then on. */
void frame_reader_intern_leaf(struct frame_reader *reader, struct leaf_draft *leaf);

/* Gives the stack's frames in that file the build id that was stated after they were read. */
void frame_reader_pass_build_id(struct frame_reader *reader, const char *dso,
				struct saved_stack *stack);
