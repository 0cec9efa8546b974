/* Which mapping a sample is judged by, as processes change. */
#include "replay.h"

#define HERE 0x10000000
#define THERE 0x20000000

/* Two binaries that differ only in the name of one function, which is at `offset` in both. */
static const char *first, *second;
static u64 offset;

static int build_both(void **state)
{
	if (replay_group_setup(state))
		return 1;
	first = subject_build("first", "-DLEAF=aaa", "")->path;
	second = subject_build("second", "-DLEAF=bbb", "")->path;
	offset = subject_build("first", "", "")->snapshot.function;
	return 0;
}

#define assert_name(time, pid, base, expected) \
	assert_string_equal(replay_name(*state, time, pid, (base) + offset), expected)

static void set_present(struct replay *replay, u32 pid, u64 start, const char *path)
{
	array_push(&replay->present[pid].all, code_at(start, path));
}

static void add_exec(struct replay *replay, u64 time, u32 pid)
{
	replay_change(replay, (struct change){ .kind = CHANGE_EXEC, .time = time, .pid = pid });
}

static void add_fork(struct replay *replay, u64 time, u32 parent, u32 pid)
{
	replay_change(
		replay,
		(struct change){ .kind = CHANGE_FORK, .time = time, .pid = pid, .parent = parent });
}

static void add_gap(struct replay *replay, u64 time, u64 end)
{
	replay_change(replay, (struct change){ .kind = CHANGE_GAP, .time = time, .gap_end = end });
}

TEST(changes_take_effect_at_their_time_in_whatever_order_they_come)
{
	replay_map(*state, 30, 1, code_at(HERE, second));
	replay_map(*state, 10, 1, code_at(HERE, first));
	assert_name(5, 1, HERE, "?");
	assert_name(10, 1, HERE, "aaa");
	assert_name(29, 1, HERE, "aaa");
	assert_name(30, 1, HERE, "bbb");
}

TEST(a_child_keeps_what_it_forked_with_until_it_execs)
{
	replay_map(*state, 10, 1, code_at(HERE, first));
	add_fork(*state, 20, 1, 2);
	replay_map(*state, 30, 1, code_at(HERE, second));
	add_exec(*state, 50, 2);
	assert_name(40, 1, HERE, "bbb");
	assert_name(41, 2, HERE, "aaa");
	assert_name(60, 2, HERE, "?");
	assert_name(61, 1, HERE, "bbb");
}

TEST(a_reused_pid_has_nothing_of_its_last_holder)
{
	replay_map(*state, 10, 1, code_at(THERE, second));
	replay_map(*state, 10, 2, code_at(HERE, first));
	add_fork(*state, 30, 1, 2);
	assert_name(20, 2, HERE, "aaa");
	assert_name(40, 2, HERE, "?");
	assert_name(41, 2, THERE, "bbb");
}

TEST(what_the_host_shows_is_not_used_for_samples_from_before_it_was_mapped)
{
	struct replay *replay = *state;

	set_present(replay, 1, HERE, second);
	set_present(replay, 1, THERE, first);
	replay->unread = (struct change){
		.kind = CHANGE_MAP, .time = 20, .pid = 1, .mapping = code_at(HERE, second)
	};
	assert_name(10, 1, HERE, "?");
	assert_name(11, 1, THERE, "aaa");
	assert_name(20, 1, HERE, "bbb");
}

TEST(mremap_takes_names_along_and_munmap_takes_them_away)
{
	struct change change = { .kind = CHANGE_REMAP,
				 .time = 20,
				 .pid = 1,
				 .mapping = code_at(HERE, NULL),
				 .new_start = THERE,
				 .new_end = THERE + MAPPING_BYTES };

	replay_map(*state, 10, 1, code_at(HERE, first));
	replay_change(*state, change);
	assert_name(21, 1, THERE, "aaa");
	assert_name(22, 1, HERE, "?");
	replay_change(*state, (struct change){ .kind = CHANGE_REMAP,
					       .time = 30,
					       .pid = 1,
					       .mapping = code_at(THERE, NULL) });
	assert_name(31, 1, THERE, "?");
}

TEST(a_gap_takes_names_only_from_what_changed_during_it)
{
	struct replay *replay = *state;

	set_present(replay, 1, HERE, first);
	set_present(replay, 1, THERE, first);
	assert_name(10, 1, THERE, "aaa");
	replay->present[1].all.items[1] = code_at(THERE, second);
	add_gap(replay, 20, 30);
	assert_name(21, 1, HERE, "aaa");
	assert_name(22, 1, THERE, "?");
	assert_name(30, 1, THERE, "bbb");
	assert_int_equal(resolver_totals(replay->resolver).mapping_gaps, 1);
}

TEST(names_outlast_one_gap_after_another)
{
	set_present(*state, 1, HERE, first);
	assert_name(10, 1, HERE, "aaa");
	for (u64 time = 20; time < 100; time += 20)
		add_gap(*state, time, time + 10);
	assert_name(35, 1, HERE, "aaa");
	assert_name(85, 1, HERE, "aaa");
	assert_name(95, 1, HERE, "aaa");
}

TEST(in_a_gap_a_process_that_swaps_code_or_execs_has_no_names)
{
	set_present(*state, 1, HERE, first);
	set_present(*state, 2, HERE, first);
	replay_map(*state, 5, 1, code_at(HERE, second));
	replay_map(*state, 6, 1, code_at(HERE, first));
	assert_name(10, 1, HERE, "aaa");
	assert_name(11, 2, HERE, "aaa");
	add_gap(*state, 20, 30);
	add_exec(*state, 21, 2);
	assert_name(25, 1, HERE, "?");
	assert_name(26, 2, HERE, "?");
}

TEST(a_process_that_is_gone_is_kept_until_its_samples_have_come)
{
	struct replay *replay = *state;

	replay_map(replay, 10, 1, code_at(HERE, first));
	replay->is_gone[1] = true;
	replay->now = 2 * NS_PER_SEC;
	resolver_reach(replay->resolver, 20);
	assert_name(NS_PER_SEC, 1, HERE, "aaa");
	resolver_reach(replay->resolver, 4 * NS_PER_SEC);
	assert_name(5 * NS_PER_SEC, 1, HERE, "?");
}

/* Each new mapping is below the others, as the kernel places them. */
static u64 cost_of_mappings(struct replay *replay, u64 count)
{
	u64 began = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	replay_restart(replay, (struct resolver_options){ .keeps_data = true });
	for (u64 i = 1; i <= count; i++) {
		const struct sample_payload access = { .address = (count + 1 - i) * 0x2000 };

		replay_map(replay, i, 1, anonymous_at(access.address, 0x1000, false));
		replay_sample(replay,
			      (struct raw_sample){ .time = i, .pid = 1, .access = &access });
	}
	assert_string_equal(buffer_text(&replay->data), "[anon:0x2000-0x3000]");
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
}

TEST(a_mapping_costs_the_same_beside_many_others)
{
	u64 few = cost_of_mappings(*state, 5000), many = cost_of_mappings(*state, 100000);

	assert_in_range(many, 0, few * 20 * 4);
}

TEST(wall_time_follows_a_step_of_the_clock_but_not_noise)
{
	struct replay *replay = *state;
	static const s64 offsets[] = { 5000 * NS_PER_SEC, 5000 * NS_PER_SEC + 300,
				       1400 * NS_PER_SEC };
	static const u64 expected[] = { 5001, 5002, 1403 };

	for (u64 i = 0; i < ARRAY_SIZE(offsets); i++) {
		replay->wall_offset = offsets[i];
		replay_name(replay, (i + 1) * NS_PER_SEC, 1, 0);
		assert_int_equal(replay->sample.time, expected[i] * NS_PER_SEC);
	}
}

int tracker_tests(void)
{
	const struct CMUnitTest tests[] = {
		REPLAY_TEST(changes_take_effect_at_their_time_in_whatever_order_they_come),
		REPLAY_TEST(a_child_keeps_what_it_forked_with_until_it_execs),
		REPLAY_TEST(a_reused_pid_has_nothing_of_its_last_holder),
		REPLAY_TEST(what_the_host_shows_is_not_used_for_samples_from_before_it_was_mapped),
		REPLAY_TEST(mremap_takes_names_along_and_munmap_takes_them_away),
		REPLAY_TEST(a_gap_takes_names_only_from_what_changed_during_it),
		REPLAY_TEST(names_outlast_one_gap_after_another),
		REPLAY_TEST(in_a_gap_a_process_that_swaps_code_or_execs_has_no_names),
		REPLAY_TEST(a_process_that_is_gone_is_kept_until_its_samples_have_come),
		REPLAY_TEST(a_mapping_costs_the_same_beside_many_others),
		REPLAY_TEST(wall_time_follows_a_step_of_the_clock_but_not_noise),
	};

	return cmocka_run_group_tests_name("tracking", tests, build_both, replay_group_teardown);
}
