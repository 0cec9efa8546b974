/* Labels name a flame graph's boxes and a table's cells. Each distinct one has a number. */
#pragma once

#include "base/buffer.h"
#include "base/pool.h"
#include "model/grouping.h"
#include "model/places.h"

enum label_kind {
	LABEL_GROUP,
	LABEL_USER,
	LABEL_KERNEL,
	LABEL_JIT,
	LABEL_MARKER
};

/* Text is held as numbers in `struct labels`' strings, where 0 is the empty string. */
struct label {
	u32 kind, name;
	u32 dso, file, line, build_id; /* only of a location */
	u32 pid, tid, comm;	       /* only of what belongs to one process or thread */
	u32 unused;
	u64 address;
};

struct labels {
	struct pool strings, all;
	struct buffer text;
	struct place_cache places;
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

static inline const char *label_name(const struct labels *labels, u32 id)
{
	return labels_string(labels, label_get(labels, id)->name);
}

u32 label_of_text(struct labels *labels, enum label_kind kind, const char *text);

/* KEY_SYM, KEY_DSO or KEY_LINE; or this, for a function at one address, with its file and line. */
#define KEY_LOCATION (KEY_LINE + 1)

u32 label_of_frame(struct labels *labels, enum key key, const struct frame *frame);

/* `frame` and `datum` are the parts of the sample that keys of their kind describe. */
u32 label_of_key(struct labels *labels, enum key key, const struct sample *sample,
		 const struct frame *frame, const struct datum *datum);
