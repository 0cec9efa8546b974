#include "session/leaks.h"

#include "capture/live_blocks.h"

#define LEAST_PRUNED 4096

struct survivor {
	struct allocation_payload block;
	struct sample sample;
};

static u64 mapped_size(const struct allocation_payload *block)
{
	return roundup(block->size, (u64)getpagesize());
}

#define for_each_block(block, blocks, next)                                    \
	for (const struct block *block = ranges_first_ending_after(blocks, 0); \
	     block && ((next) = block->end); block = ranges_first_ending_after(blocks, next))

/* Returns what is left of each mapping after munmap and mremap, by its `made_at`. */
static struct table measure_mappings(const struct table *mappings)
{
	struct table sizes = {};
	u64 next;

	table_for_each(process, mappings) {
		for_each_block(block, process->value, next)
		{
			u64 size = (u64)table_get(&sizes, block->value) + block->end - block->start;

			table_put(&sizes, block->value, (void *)size);
		}
	}
	return sizes;
}

/* Keeps the blocks that are in `sizes`. Returns whether the process then has none. */
static bool prune_process(void *blocks, void *sizes)
{
	u64 next;

	for_each_block(block, blocks, next)
	{
		if (!table_get(sizes, block->value))
			ranges_remove(blocks, block->start);
	}
	if (ranges_first_ending_after(blocks, 0))
		return false;
	blocks_destroy(blocks);
	return true;
}

/* With `is_last`, a mapping's size and weight become those of what is left of it. */
static void prune(struct leaks *leaks, bool is_last)
{
	struct table sizes = measure_mappings(&leaks->mappings);
	size_t kept = 0;

	array_for_each(survivor, &leaks->survivors) {
		struct allocation_payload *block = &survivor->block;
		u64 left = block->is_mapping ? (u64)table_get(&sizes, block->made_at) : block->size;

		if (!left || !live_blocks_has(leaks->program, block)) {
			table_remove(&sizes, block->made_at);
			live_blocks_drop(leaks->program, block);
			continue;
		}
		if (is_last && block->is_mapping && left != mapped_size(block)) {
			survivor->sample.period = (u64)((double)survivor->sample.period *
							(double)left / (double)block->size);
			block->size = left;
		}
		leaks->survivors.items[kept++] = *survivor;
	}
	leaks->survivors.count = kept;
	leaks->next_pruning = 2 * kept + LEAST_PRUNED;
	table_remove(&sizes, 0);
	table_prune(&leaks->mappings, prune_process, &sizes);
	table_clear(&sizes, NULL);
}

static void take_sample(struct sink *sink, const struct sample *sample)
{
	struct leaks *leaks = (struct leaks *)sink;

	if (sample->event->index != leaks->event) {
		leaks->next->sample(leaks->next, sample);
		sink->is_closed = leaks->next->is_closed;
		return;
	}
	array_push(&leaks->survivors,
		   (struct survivor){ *leaks->arriving, sample_store_copy(&leaks->store, sample) });
	if (leaks->survivors.count >= leaks->next_pruning)
		prune(leaks, false);
}

static void pass_loss(struct sink *sink, const struct loss *loss)
{
	struct sink *next = ((struct leaks *)sink)->next;

	next->loss(next, loss);
}

void leaks_init(struct leaks *leaks, const struct program *program, u32 event, struct sink *next)
{
	*leaks = (struct leaks){ .sink = { .sample = take_sample, .loss = pass_loss },
				 .next = next,
				 .program = program,
				 .event = event,
				 .next_pruning = LEAST_PRUNED };
}

void leaks_deinit(struct leaks *leaks)
{
	free(leaks->survivors.items);
	sample_store_deinit(&leaks->store);
	table_clear(&leaks->mappings, blocks_destroy);
}

void leaks_remap(struct leaks *leaks, const struct change *change)
{
	struct ranges *blocks = table_get(&leaks->mappings, change->pid);

	if (blocks)
		blocks_remap(blocks, change);
}

bool leaks_expect(struct leaks *leaks, const struct record *record)
{
	const struct allocation_payload *block = (const void *)(record + 1);
	struct ranges *blocks = table_get(&leaks->mappings, record->pid);
	bool is_live = record->period && live_blocks_has(leaks->program, block);

	if (record->period && !is_live)
		live_blocks_drop(leaks->program, block);
	if (block->is_mapping && is_live && !blocks)
		table_put(&leaks->mappings, record->pid, blocks = blocks_create());
	if (block->is_mapping && blocks)
		blocks_add(blocks, block->address, block->size, is_live ? block->made_at : 0);
	leaks->arriving = block;
	return is_live;
}

void leaks_finish(struct leaks *leaks, u64 end, u64 wall_time)
{
	u64 passed = 0;

	prune(leaks, true);
	leaks->count = leaks->survivors.count;
	array_for_each(survivor, &leaks->survivors)
		leaks->bytes += survivor->sample.period;
	/* The oldest is first. */
	array_for_each(survivor, &leaks->survivors) {
		u64 age = end - MIN(end, survivor->block.made_at);
		const struct field fields[] = {
			{ .name = "size", .type = FIELD_UNSIGNED, .number = survivor->block.size },
			{ .name = "age", .type = FIELD_UNSIGNED, .number = age },
		};
		struct sample sample = survivor->sample;

		leaks->greatest_age = MAX(leaks->greatest_age, age);
		if (passed <= leaks->bytes / 2)
			leaks->median_age = age;
		passed += sample.period;
		sample.time = wall_time;
		sample.has_fields = true;
		sample.fields = fields;
		sample.field_count = ARRAY_SIZE(fields);
		leaks->next->sample(leaks->next, &sample);
	}
}
