#include "proc/ranges.h"

#define BLOCK_ITEMS 32

/* A block is never empty. */
struct range_block {
	u64 end; /* of its last item */
	size_t count;
	u64 items[];
};

void ranges_deinit(struct ranges *ranges)
{
	for (size_t i = 0; i < ranges->block_count; i++)
		free(ranges->blocks[i]);
	free(ranges->blocks);
	*ranges = (struct ranges){ .item_size = ranges->item_size };
}

static struct range *item_at(const struct ranges *ranges, struct range_block *block, size_t index)
{
	return (struct range *)((u8 *)block->items + index * ranges->item_size);
}

/* Returns the index of the first block that ends after `address`, or the count of blocks. */
static size_t search_blocks(const struct ranges *ranges, u64 address)
{
	size_t low = 0, high = ranges->block_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (ranges->blocks[middle]->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static size_t search_items(const struct ranges *ranges, struct range_block *block, u64 address)
{
	size_t low = 0, high = block->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (item_at(ranges, block, middle)->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void *ranges_first_ending_after(const struct ranges *ranges, u64 address)
{
	size_t at = search_blocks(ranges, address);

	if (at == ranges->block_count)
		return NULL;
	return item_at(ranges, ranges->blocks[at],
		       search_items(ranges, ranges->blocks[at], address));
}

void *ranges_last_ending_by(const struct ranges *ranges, u64 address)
{
	size_t at = search_blocks(ranges, address), index = 0;

	if (at < ranges->block_count)
		index = search_items(ranges, ranges->blocks[at], address);
	if (index)
		return item_at(ranges, ranges->blocks[at], index - 1);
	if (!at)
		return NULL;
	return item_at(ranges, ranges->blocks[at - 1], ranges->blocks[at - 1]->count - 1);
}

static void set_count(const struct ranges *ranges, struct range_block *block, size_t count)
{
	block->count = count;
	block->end = item_at(ranges, block, count - 1)->end;
}

/* The caller must fill the new block. */
static struct range_block *add_block(struct ranges *ranges, size_t at)
{
	size_t count = ranges->block_count;

	/* The list's room doubles whenever its length is a power of two. */
	if (powerof2(count)) {
		void *grown = reallocarray(ranges->blocks, MAX(2 * count, 1), sizeof(void *));

		if (!grown)
			return NULL;
		ranges->blocks = grown;
	}

	struct range_block *block = malloc(sizeof(*block) + BLOCK_ITEMS * ranges->item_size);

	if (!block)
		return NULL;
	block->count = 0;
	memmove(ranges->blocks + at + 1, ranges->blocks + at, (count - at) * sizeof(void *));
	ranges->blocks[at] = block;
	ranges->block_count++;
	return block;
}

static bool split_block(struct ranges *ranges, size_t at)
{
	struct range_block *lower = ranges->blocks[at], *upper = add_block(ranges, at + 1);
	size_t half = BLOCK_ITEMS / 2;

	if (!upper)
		return false;
	memcpy(upper->items, item_at(ranges, lower, half), half * ranges->item_size);
	set_count(ranges, lower, half);
	set_count(ranges, upper, half);
	return true;
}

bool ranges_insert(struct ranges *ranges, const void *item)
{
	u64 start = ((const struct range *)item)->start;
	size_t at = search_blocks(ranges, start);

	if (at == ranges->block_count) {
		if (at && ranges->blocks[at - 1]->count < BLOCK_ITEMS)
			at--;
		else if (!add_block(ranges, at))
			return false;
	} else if (ranges->blocks[at]->count == BLOCK_ITEMS) {
		if (!split_block(ranges, at))
			return false;
		if (ranges->blocks[at]->end <= start)
			at++;
	}

	struct range_block *block = ranges->blocks[at];
	size_t index = search_items(ranges, block, start);

	memmove(item_at(ranges, block, index + 1), item_at(ranges, block, index),
		(block->count - index) * ranges->item_size);
	memcpy(item_at(ranges, block, index), item, ranges->item_size);
	set_count(ranges, block, block->count + 1);
	return true;
}

void ranges_remove(struct ranges *ranges, u64 address)
{
	size_t at = search_blocks(ranges, address);
	struct range_block *block = ranges->blocks[at];

	if (block->count == 1) {
		free(block);
		ranges->block_count--;
		memmove(ranges->blocks + at, ranges->blocks + at + 1,
			(ranges->block_count - at) * sizeof(void *));
		return;
	}

	size_t index = search_items(ranges, block, address);

	memmove(item_at(ranges, block, index), item_at(ranges, block, index + 1),
		(block->count - index - 1) * ranges->item_size);
	set_count(ranges, block, block->count - 1);
}
