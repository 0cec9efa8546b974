/* Holds the samples of `leaks` until the run ends, and then passes on those that were not freed. */
#pragma once

#include "capture/program.h"
#include "model/sample_store.h"
#include "proc/blocks.h"

struct leaks {
	struct sink sink; /* it passes other events' samples straight on */
	struct sink *next;
	const struct program *program;
	u32 event;

	const struct allocation_payload *arriving;
	ARRAY(struct survivor) survivors;
	size_t next_pruning;
	struct sample_store store;
	struct table mappings; /* each process's blocks, whose values are their `made_at` */

	/* Set by leaks_finish(). Ages are in nanoseconds, and the median is by bytes. */
	u64 count, bytes, median_age, greatest_age;
};

void leaks_init(struct leaks *leaks, const struct program *program, u32 event, struct sink *next);
void leaks_deinit(struct leaks *leaks);

void leaks_remap(struct leaks *leaks, const struct change *change);

/* Returns false if the block was not sampled, or has been freed already. Otherwise its sample must
 * come next. */
bool leaks_expect(struct leaks *leaks, const struct record *record);

/* `end` is the run's end on the records' clock, and `wall_time` is what to stamp the samples with.
 */
void leaks_finish(struct leaks *leaks, u64 end, u64 wall_time);
