/*
 * Sorted address ranges that do not overlap. They are kept in small blocks, so that a change costs
 * about the same however many there are.
 */
#pragma once

#include "base/util.h"

/* Every item starts with these two members. */
struct range {
	u64 start, end;
};

/* Set `item_size` in a zeroed struct. Any change makes pointers to items stale. */
struct ranges {
	size_t item_size;
	struct range_block **blocks;
	size_t block_count;
};

void ranges_deinit(struct ranges *ranges);

/* Both return NULL if there is none. */
void *ranges_first_ending_after(const struct ranges *ranges, u64 address);
void *ranges_last_ending_by(const struct ranges *ranges, u64 address);

/* Copies in an item that overlaps no other. Returns false if memory ran out. */
bool ranges_insert(struct ranges *ranges, const void *item);

/* Removes the first item that ends after `address`, which must exist. */
void ranges_remove(struct ranges *ranges, u64 address);
