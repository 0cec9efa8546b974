/*
 * The keys of a sample. Their one table drives JSON in and out, text, --by, --where, pprof's
 * labels, the help and the completions.
 */
#pragma once

#include "base/buffer.h"
#include "model/sample.h"

enum value_type {
	VALUE_TEXT,
	VALUE_NUMBER,
	VALUE_ADDRESS,
	VALUE_TIME, /* Unix nanoseconds, written as seconds */
	VALUE_BOOL,
	VALUE_OBJECT /* of fields, each chosen as KEY.NAME */
};

/* The struct that holds a key's value. A sample has all of a holder's keys, or none. */
enum key_holder {
	IN_EXTRAS, /* the sample's list, where each key stands alone */
	IN_SAMPLE,
	IN_FRAME,
	IN_PLACE,
	IN_DATUM,
	IN_NEXT_DATUM,
	IN_WAKER,
	IN_MEMORY,
	IN_HARDWARE_MEMORY
};

/* What a 0, or a NULL text, stands for. */
enum key_zero {
	ZERO_IS_PLAIN, /* the number 0; for a text, null */
	ZERO_IS_NULL,
	ZERO_IS_ABSENT
};

/* What --by groups by. Some keys read better beside a name, or have a stand-in for null. */
enum key_grouping {
	BY_VALUE,
	BY_FUNCTION,
	BY_DSO,
	BY_LINE,
	BY_PROCESS,
	BY_THREAD,
	BY_WAKER,
	BY_VARIABLE,
	BY_NODE
};

/* What a run must record for its samples to have a key. */
enum key_need {
	NEEDS_NOTHING,
	NEEDS_STACKS,
	NEEDS_LINES,
	NEEDS_CGROUP,
	NEEDS_QUERIES,
	NEEDS_WAKERS,
	NEEDS_TYPES,
	NEEDS_SITES,
	NEEDS_ADDRESS,
	NEEDS_MEMORY_EVENT,
	NEEDS_MEMORY_HARDWARE,
	NEEDS_MEMORY_TIMER,
	NEEDS_FIELD
};

/* What a key is asked of: a sample, and those of its frames and data addresses that are meant. */
struct subject {
	const struct sample *sample;
	const struct frame *frame;
	const struct datum *datum;
	struct buffer *scratch; /* holds a value that had to be spelled, until the next one */
};

struct key {
	const char *name; /* "mem.op" is the member "op" of the object "mem" */
	enum value_type type;
	enum key_holder holder;

	/* Most keys are one member of their holder. An enum has a word for each value but 0. */
	u16 offset, size;
	enum key_zero zero;
	const char *const *words;
	size_t word_count;
	/* The others have functions. `get` returns false for an absent key. */
	bool (*get)(const void *holder, struct buffer *scratch, struct field *value);
	/* A text is the reader's own, and may be changed. With `get` alone, JSON lacks the key. */
	void (*set)(void *holder, const struct field *value);

	enum key_grouping grouping;
	enum key_need need;
	bool is_detail; /* the text format shows it as NAME=VALUE, as it does every extra */
};

/* In the order in which JSON has them. It ends with a key that has no name. */
extern const struct key sample_keys[];

/* It is saved with a waker's stack, but cannot be chosen. */
extern const struct key waker_stack_end_key;

/* Returns NULL if there is no such key. */
const struct key *key_find(const char *name);

/* Returns false if the sample lacks the key. A value that is not known is FIELD_NULL. */
bool key_get(const struct key *key, const struct subject *subject, struct field *value);

/* The same, given the key's holder. It must not be IN_EXTRAS. */
bool key_get_from(const struct key *key, const void *holder, struct buffer *scratch,
		  struct field *value);

/* Stores a value that was read back. The key must be saved, and not IN_EXTRAS. */
void key_set(const struct key *key, void *holder, const struct field *value);

/* Whether JSON has the key as key_get() gives it, so that it can be read back. */
static inline bool key_is_saved(const struct key *key)
{
	return key->set || !key->get;
}

/* "waker.query" needs them too, beside wakers. */
bool key_needs_queries(const struct key *key);

static inline bool key_is_of_frame(const struct key *key)
{
	return key->holder == IN_FRAME || key->holder == IN_PLACE;
}

/* The name within its object: "op" for "mem.op". */
static inline const char *key_short_name(const struct key *key)
{
	const char *dot = strchr(key->name, '.');

	return dot ? dot + 1 : key->name;
}

/* The sample's own frame and data address. */
static inline struct subject subject_of(const struct sample *sample, struct buffer *scratch)
{
	return (struct subject){ .sample = sample,
				 .frame = &sample->leaf,
				 .datum = &sample->datum,
				 .scratch = scratch };
}
