/* From a captured stack to the user frames in it. */
#pragma once

#include "model/raw.h"
#include "symbol/code.h"
#include "unwind/rule.h"

/* Frames, leaf first, with inlined ones expanded. Zeroed, with a `limit`, it is empty. */
struct frames {
	ARRAY(struct frame) all;
	size_t real_count, limit; /* inlined frames do not count towards the limit */
};

static inline struct frame frame_at(u64 ip, struct place *place)
{
	return (struct frame){ .ip = ip, .place = place, .inlined = place->inlined_into != NULL };
}

/* Returns false, and adds nothing, at the limit. */
static inline bool frames_add(struct frames *frames, u64 ip, struct place *place)
{
	if (frames->real_count == frames->limit)
		return false;
	frames->real_count++;
	for (; place; place = place->inlined_into) {
		if (frames->all.count == frames->all.capacity)
			array_reserve(&frames->all, frames->all.count + 1);
		frames->all.items[frames->all.count++] = frame_at(ip, place);
	}
	return true;
}

/* Returns a cursor at the innermost user frame. */
struct cursor unwind_cursor(const struct raw_stack *stack);

/* Appends the user frames to `frames`, and says why it stopped. */
enum stack_end unwind_stack(struct code_reader *reader, const struct raw_stack *stack,
			    struct frames *frames);
