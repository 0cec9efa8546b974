/*
 * Exact weights by label, for very many owners of which most have one label and a few have
 * thousands. An owner keeps only a tally's number, which is 0 while the tally is empty.
 */
#pragma once

#include "base/alloc.h"
#include "base/table.h"

struct tally_entry {
	u32 label;
	u32 next; /* as a tally's number is: an index plus one */
	u64 weight;
	u64 offsets; /* a bit for each byte of a cache line */
};

/* Zeroed, it is empty. */
struct tallies {
	ARRAY(struct tally_entry) entries;
	struct table beyond_first; /* by tally and label, where a list is too long to search */
};

struct tally_list {
	ARRAY(struct tally_entry) all;
};

/* Returns the label's entry, which it adds if need be. It is valid until the next call. */
struct tally_entry *tally_entry(struct tallies *tallies, u32 *tally, u32 label);

/* A copy of the entries, in no order. The caller frees `all.items`. */
struct tally_list tally_list(const struct tallies *tallies, u32 tally);

void tallies_deinit(struct tallies *tallies);
