#include "capture/live_blocks.h"

#include <bpf/bpf.h>
#include <tgprof.skel.h>

/* Two threads can sample their first blocks at once, and the later one be entered first. */
#define SAME_MOMENT_NS (50 * NS_PER_US)

void live_blocks_configure(struct tgprof_bpf *skeleton)
{
	const struct settings *settings = &skeleton->rodata->settings;
	const typeof(skeleton->maps) *maps = &skeleton->maps;

	bpf_map__set_autocreate(maps->allocation_kinds, settings->samples_allocations);
	bpf_map__set_autocreate(maps->allocation_samplers, settings->samples_allocations);
	bpf_map__set_autocreate(maps->live_blocks, settings->keeps_blocks);
	bpf_map__set_autocreate(maps->block_owners, settings->keeps_blocks);
	if (settings->sites)
		bpf_program__set_autoload(skeleton->progs.on_mapping_made, true);
}

/* A mapping's key has its lowest bit set, as an allocator's block may start at the same address. */
static struct block_key key_of(const struct allocation_payload *block)
{
	return (struct block_key){ .owner = block->owner,
				   .address = block->address | block->is_mapping };
}

static bool has_entry(const struct program *program, const struct allocation_payload *block)
{
	const struct block_key key = key_of(block);
	u64 made_at;

	return !bpf_map_lookup_elem(bpf_map__fd(program->skeleton->maps.live_blocks), &key,
				    &made_at) &&
	       made_at == block->made_at;
}

bool live_blocks_has(const struct program *program, const struct allocation_payload *block)
{
	u64 since;

	return (block->is_mapping || has_entry(program, block)) &&
	       !bpf_map_lookup_elem(bpf_map__fd(program->skeleton->maps.block_owners),
				    &block->owner, &since) &&
	       since <= block->made_at + SAME_MOMENT_NS;
}

void live_blocks_drop(const struct program *program, const struct allocation_payload *block)
{
	const struct block_key key = key_of(block);

	if (has_entry(program, block) &&
	    !bpf_map_delete_elem(bpf_map__fd(program->skeleton->maps.live_blocks), &key))
		__atomic_fetch_sub(&program->control->live_blocks, 1, __ATOMIC_RELAXED);
}

/* From a quick call's start to its end is about one trap's worth of time. */
u64 live_blocks_probe_cost(const struct program *program)
{
	int cpus = MAX(libbpf_num_possible_cpus(), 1);
	AUTO_FREE struct allocation_sampler *all = xcalloc(cpus, sizeof(*all));
	struct allocation_sampler sum = {};

	bpf_map_lookup_elem(bpf_map__fd(program->skeleton->maps.allocation_samplers), &(u32){ 0 },
			    all);
	for (const struct allocation_sampler *own = all; own < all + cpus; own++) {
		sum.traps += own->traps;
		sum.timed_calls += own->timed_calls;
		sum.time += own->time;
	}
	return sum.timed_calls ? sum.traps * (sum.time / sum.timed_calls) : 0;
}
