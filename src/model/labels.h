/* Labels name a flame graph's boxes and a table's cells. Each distinct one has a number. */
#pragma once

#include "base/pool.h"
#include "model/places.h"
#include "model/selector.h"

enum label_kind {
	LABEL_GROUP,
	LABEL_USER,
	LABEL_KERNEL,
	LABEL_JIT,
	LABEL_MARKER,
	/* These follow a wait's stack, in this order. The page knows the kinds by their numbers. */
	LABEL_STATE,
	LABEL_WAKER,
	LABEL_WAKER_FRAME
};

/* Text is held as numbers in `struct labels`' strings, where 0 is the empty string. */
struct label {
	u32 kind, name;		       /* read the name with label_name() */
	u32 dso, file, line, build_id; /* only of a location */
	u32 pid, tid, comm;	       /* only of what belongs to one process or thread */
	u32 is_process;
	u64 address;
};

struct labels {
	struct pool strings, all;
	struct table processes; /* by pid: a process's name gets better as samples come */
	struct place_cache places;
	struct buffer text, scratch;
};

void labels_init(struct labels *labels);
void labels_deinit(struct labels *labels);

static inline const struct label *label_get(const struct labels *labels, u32 id)
{
	return pool_get(&labels->all, id);
}

static inline const char *labels_string(const struct labels *labels, u32 string)
{
	return pool_get(&labels->strings, string);
}

const char *label_name(const struct labels *labels, u32 id);

/* NULL is unknown. */
u32 label_of_text(struct labels *labels, enum label_kind kind, const char *text);

enum frame_label {
	FRAME_FUNCTION,
	FRAME_DSO,
	FRAME_LINE,
	FRAME_LOCATION, /* a function at one address, with its file and line */
	FRAME_LABELS
};

u32 label_of_frame(struct labels *labels, enum frame_label which, const struct frame *frame);
u32 label_of_thread(struct labels *labels, const struct sample *sample);

/* A wait's state as a table's cell. It is the label plus one, or 0 for a sample that has none. */
u32 label_of_state(struct labels *labels, const struct sample *sample);

/* The boxes "[runqueue]" and "woken by mariadbd", and a frame's label as a box of a waker's. */
u32 label_of_state_box(struct labels *labels, const char *state);
u32 label_of_waker_box(struct labels *labels, const struct waker *waker);
u32 label_as_wakers(struct labels *labels, u32 id);

/* The variable at the address, or else its region. */
u32 label_of_variable(struct labels *labels, const struct datum *datum);

/*
 * The value that a sample has for one key of --by. Numbers can be as many as the samples, so they
 * are given no label. It has no padding, so it can be compared as bytes.
 */
struct __attribute__((packed, aligned(4))) group {
	u64 number;
	u32 label; /* of a number: how it is spelled, and whose it is */
};

/* `frame` and `datum` are the parts of the sample that keys of their kind describe. */
struct group group_of(struct labels *labels, const struct selector *selector,
		      const struct sample *sample, const struct frame *frame,
		      const struct datum *datum);

void group_spell(struct buffer *out, const struct labels *labels, struct group group);
u32 label_of_group(struct labels *labels, struct group group);
