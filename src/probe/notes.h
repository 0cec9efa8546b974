/* The USDT probes that a binary's notes describe. */
#pragma once

#include "bpf/records.h"
#include "probe/body.h"

/* One place of a probe. A probe that was inlined has several. */
struct note {
	char *provider, *name;
	u64 address, semaphore; /* the latter is 0 if there is none */
	u32 argument_count;
	int sizes[MAX_VALUES]; /* in bytes, negative if signed, and 0 if not given */
	bool is_readable;      /* libbpf would give every argument's true value */
};

/* Sorted, so that the places of a probe are together. */
struct notes {
	ARRAY(struct note) all;
};

/* Fails if any note is malformed, as libbpf could then find a place that was not checked. */
int notes_read(struct notes *notes, int fd, const char *path);
void notes_deinit(struct notes *notes);

/* Consecutive notes with one provider and name. */
struct usdt_probe {
	const struct note *first, *end;
};

/* Steps on from a zeroed probe. Returns false after the last. */
bool notes_next_probe(const struct notes *notes, struct usdt_probe *probe);

/* `wanted` is [PROVIDER:]NAME, where both may have wildcards. */
bool usdt_probe_matches(struct usdt_probe probe, const char *wanted);
bool usdt_probe_is_readable(struct usdt_probe probe);
u32 usdt_probe_argument_count(struct usdt_probe probe);

/* As in a note, for a type that holds the argument's values at every place. */
int usdt_probe_argument_size(struct usdt_probe probe, u32 index);

/* Gives the note's offsets in the file. Returns why a probe there could do harm, or NULL. */
const char *note_locate(const struct note *note, const struct binary *binary, u64 *offset,
			u64 *semaphore_offset);
