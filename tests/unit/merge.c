#include <linux/bpf.h>

#include "base/alloc.h"
#include "capture/merge.h"
#include "unit.h"

#define RINGS 7
#define RING_SIZE (64 * KIB)

struct fake_ring {
	struct ring ring;
	u64 consumer, producer;
	u64 memory[2 * RING_SIZE / sizeof(u64)];
};

struct seen {
	u64 count, time;
};

static struct fake_ring *make_rings(struct ring *rings[RINGS])
{
	struct fake_ring *all = xcalloc(RINGS, sizeof(*all));

	for (size_t i = 0; i < RINGS; i++) {
		all[i].ring = (struct ring){ &all[i].consumer, &all[i].producer,
					     (const u8 *)all[i].memory, RING_SIZE };
		rings[i] = &all[i].ring;
	}
	return all;
}

/* Returns the record's length word, or NULL if the ring is full. */
static u32 *produce(struct fake_ring *fake, u64 time, u32 extra_words, u32 flags)
{
	u32 length = sizeof(struct record) + extra_words * sizeof(u64);
	u64 *header = &fake->memory[fake->producer % RING_SIZE / sizeof(u64)];

	if (fake->producer + BPF_RINGBUF_HDR_SZ + length - fake->consumer > RING_SIZE)
		return NULL;
	*(u32 *)header = length | flags;
	((struct record *)(header + 1))->time = time;
	fake->producer += BPF_RINGBUF_HDR_SZ + length;
	return (u32 *)header;
}

static bool check_order(void *context, const struct record *record)
{
	struct seen *seen = context;

	assert_true(record->time >= seen->time);
	seen->time = record->time;
	seen->count++;
	return true;
}

TEST(random_records_come_out_once_each_in_time_order)
{
	struct ring *rings[RINGS];
	AUTO_FREE struct fake_ring *all = make_rings(rings);
	struct seen seen = {};
	u64 seed = 4, time = 100, produced = 0;

	for (int round = 0; round < 2000; round++) {
		for (u64 left = random_below(&seed, 200); left--; time += random_below(&seed, 3)) {
			u32 flags = random_below(&seed, 10) ? 0 : BPF_RINGBUF_DISCARD_BIT;

			produced += produce(&all[random_below(&seed, RINGS)], time,
					    random_below(&seed, 40), flags) &&
				    !flags;
		}

		u64 lag = random_below(&seed, 100), horizon = MAX(time - lag, seen.time);

		assert_int_equal(merge_rings(rings, RINGS, horizon, check_order, &seen),
				 MERGE_REACHED);
		assert_true(seen.time <= horizon);
		merge_release(rings, RINGS);
	}
	merge_rings(rings, RINGS, UINT64_MAX, check_order, &seen);
	assert_int_equal(seen.count, produced);
}

TEST(an_unfinished_record_holds_back_the_other_rings)
{
	struct ring *rings[RINGS];
	AUTO_FREE struct fake_ring *all = make_rings(rings);
	u32 *unfinished = produce(&all[0], 1, 0, BPF_RINGBUF_BUSY_BIT);
	struct seen seen = {};

	produce(&all[1], 2, 0, 0);
	assert_int_equal(merge_rings(rings, RINGS, 10, check_order, &seen), MERGE_BLOCKED);
	assert_int_equal(seen.count, 0);
	*unfinished &= ~BPF_RINGBUF_BUSY_BIT;
	assert_int_equal(merge_rings(rings, RINGS, 10, check_order, &seen), MERGE_REACHED);
	assert_int_equal(seen.count, 2);
}

int merge_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_records_come_out_once_each_in_time_order),
		cmocka_unit_test(an_unfinished_record_holds_back_the_other_rings)
	};

	return cmocka_run_group_tests_name("merge", tests, NULL, NULL);
}
