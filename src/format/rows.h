/*
 * Gives each distinct key of a table a row number, counting from 0. A row for each address can mean
 * one for each sample, so a row costs only its key and a few bytes.
 */
#pragma once

#include "model/grouping.h"
#include "model/labels.h"

/* Only the first `width` groups count. */
struct row_key {
	u32 event;
	u32 state; /* from label_of_state() */
	struct group groups[MAX_GROUPING_KEYS + 1];
};

struct row_sum {
	u64 weight, samples;
};

/* Set `width` in a zeroed struct. */
struct rows {
	size_t width;
	u32 count;
	struct buffer keys;
	u32 *slots; /* a hash table of row numbers plus one */
	size_t slot_count;
};

/* Returns the key's row, which it adds if need be. */
u32 rows_add(struct rows *rows, const struct row_key *key);

u32 rows_event(const struct rows *rows, u32 row);
u32 rows_state(const struct rows *rows, u32 row);
struct group rows_group(const struct rows *rows, u32 row, size_t column);

/* Returns every row's number in that order, to be freed. It trims the rows. */
u32 *rows_sorted(struct rows *rows, int (*compare)(const void *, const void *, void *),
		 void *context);

/* Frees what only rows_add() needs, which makes it again if it is called. */
void rows_trim(struct rows *rows);
void rows_deinit(struct rows *rows);
