#include "proc/blocks.h"

#include "base/alloc.h"

struct ranges *blocks_create(void)
{
	return xclone(&(struct ranges){ .item_size = sizeof(struct block) }, sizeof(struct ranges));
}

void blocks_destroy(void *blocks)
{
	ranges_deinit(blocks);
	free(blocks);
}

static void insert(struct ranges *ranges, struct block block)
{
	if (block.start < block.end)
		ranges_insert(ranges, &block);
}

static void cut_out(struct ranges *ranges, u64 start, u64 end)
{
	for (const struct block *found; start < end &&
					(found = ranges_first_ending_after(ranges, start)) &&
					found->start < end;) {
		struct block whole = *found;

		ranges_remove(ranges, start);
		insert(ranges, (struct block){ whole.start, start, whole.value });
		insert(ranges, (struct block){ end, whole.end, whole.value });
	}
}

void blocks_add(struct ranges *blocks, u64 start, u64 size, u64 value)
{
	u64 end = start + roundup(size, (u64)getpagesize());

	cut_out(blocks, start, end);
	insert(blocks, (struct block){ start, end, value });
}

void blocks_remap(struct ranges *blocks, const struct change *change)
{
	const struct block *old = ranges_first_ending_after(blocks, change->mapping.start);
	bool is_moved = old && old->start <= change->mapping.start && change->new_end;
	u64 value = is_moved ? old->value : 0;

	cut_out(blocks, change->mapping.start, change->mapping.end);
	cut_out(blocks, change->new_start, change->new_end);
	if (is_moved)
		insert(blocks, (struct block){ change->new_start, change->new_end, value });
}
