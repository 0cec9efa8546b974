#include "proc/tracker.h"
#include "unit.h"

#define UNITS 1000

/* For each address, the file offset that is mapped there, or 0. */
static void assert_same(struct space *space, const u64 model[UNITS])
{
	for (u64 address = 0; address < UNITS; address++) {
		const struct mapping *found = space_find(space, address);

		assert_int_equal(found ? found->offset + address - found->start : 0,
				 model[address]);
		if (found)
			assert_ptr_equal(space_below(space, found->end), found);
	}
}

TEST(random_changes_agree_with_a_flat_model_and_spare_a_fork)
{
	u64 seed = 5, model[UNITS] = {}, forked_model[UNITS] = {};
	struct space *space = NULL, *forked = NULL;
	struct file file = {};

	for (u64 round = 1; round < 5000; round++) {
		u64 start = random_below(&seed, UNITS),
		    end = start + 1 + random_below(&seed, round % 100 ? 4 : 400);
		u64 offset = random_below(&seed, 4) ? round * 1000 : 0;

		end = MIN(end, UNITS);
		if (offset)
			space_insert(&space,
				     &(struct mapping){ start, end, offset, file_ref(&file) });
		else
			space_remove(&space, start, end);
		for (u64 address = start; address < end; address++)
			model[address] = offset ? offset + address - start : 0;
		assert_same(space, model);
		assert_same(forked, forked_model);
		if (round % 50 == 0) {
			space_put(forked);
			forked = space_share(space);
			memcpy(forked_model, model, sizeof(model));
		}
	}
	space_put(space);
	space_put(forked);
	assert_int_equal(file.references, 0);
}

TEST(mremap_moves_each_mapping_with_its_own_offset)
{
	struct tracker tracker = {};
	u64 model[UNITS] = {};

	tracker_init(&tracker, 0);
	tracker_remap(&tracker, 1, 0, 0, 0, 0);

	struct process *process = table_get(&tracker.processes, 1);

	space_insert(&process->space, &(struct mapping){ .start = 10, .end = 20, .offset = 1000 });
	space_insert(&process->space, &(struct mapping){ .start = 22, .end = 30, .offset = 2000 });
	space_insert(&process->space,
		     &(struct mapping){ .start = 100, .end = 120, .offset = 3000 });
	tracker_remap(&tracker, 1, 15, 30, 100, 125);
	for (u64 i = 0; i < 5; i++) {
		model[10 + i] = 1000 + i;
		model[100 + i] = 1005 + i;
	}
	for (u64 i = 0; i < 18; i++)
		model[107 + i] = 2000 + i;
	assert_same(process->space, model);
	tracker_deinit(&tracker);
}

int space_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_changes_agree_with_a_flat_model_and_spare_a_fork),
		cmocka_unit_test(mremap_moves_each_mapping_with_its_own_offset),
	};

	return cmocka_run_group_tests_name("address spaces", tests, NULL, NULL);
}
