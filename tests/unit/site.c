#include "proc/live.h"
#include "symbol/kernel.h"
#include "unit.h"
#include "unwind/skid.h"

#define HOT 0xffffffff81000010
#define COLD 0xffffffff81000020

static int look_ups;

static const char *count_look_up(struct host *host UNUSED, u64 address)
{
	look_ups++;
	return address == HOT ? "hot+0x10/0x40" : "cold+0x20/0x40 [module]";
}

TEST(a_site_is_kept_only_while_it_is_used)
{
	struct host host = { .kernel_name = count_look_up };
	struct kernel_names names = { .host = &host };

	kernel_place(&names, COLD, false);
	for (int round = 0; round < 5; round++) {
		assert_string_equal(kernel_place(&names, HOT, false)->sym, "hot");
		kernel_names_forget_idle(&names);
	}
	assert_int_equal(look_ups, 2);
	assert_int_equal(names.core.count + names.loadable.count, 1);
	assert_string_equal(kernel_place(&names, COLD, false)->dso, "[module]");
	assert_int_equal(look_ups, 3);
	kernel_names_deinit(&names);
}

#define MAX_NAMES 8

/* Kernel frames are told apart by name alone, so they need no process. A letter is a function. */
static void assert_skid(char blamed, const char *interrupted, const char *expected, bool is_known)
{
	char names[MAX_NAMES + 1][2] = { [MAX_NAMES] = { blamed } };
	struct place places[MAX_NAMES + 1];
	struct frames frames = { .limit = MAX_NAMES };
	struct process process = {};
	struct code_reader reader = { .process = &process };

	for (size_t i = 0; i <= MAX_NAMES; i++)
		places[i] = (struct place){ .sym = names[i], .dso = "[kernel]" };
	for (size_t i = 0; interrupted[i]; i++) {
		names[i][0] = interrupted[i];
		frames_add(&frames, COLD + i, &places[i]);
	}
	assert_int_equal(skid_undo(&reader, &(struct raw_stack){},
				   &(struct frame){ .ip = HOT, .place = &places[MAX_NAMES] },
				   &frames),
			 is_known);
	assert_int_equal(frames.all.count, strlen(expected));
	assert_int_equal(frames.all.items[0].ip, HOT);
	for (size_t i = 0; expected[i]; i++)
		assert_int_equal(frames.all.items[i].place->sym[0], expected[i]);
	free(frames.all.items);
}

TEST(a_skid_keeps_only_the_callers_that_are_known)
{
	assert_skid('a', "abc", "abc", true);
	assert_skid('b', "abc", "bc", true);
	assert_skid('x', "abc", "x", false);
	assert_skid('g', "abcdefg", "g", false);
	assert_skid('x', "", "x", false);
}

static __attribute__((noinline)) u64 return_address(void)
{
	__asm__ volatile("");
	return (u64)__builtin_return_address(0);
}

/* Returns the depth of the stack for an interrupt at `ip`, where a call returned a moment ago. */
static size_t depth_after_return(struct code_reader *reader, u64 blamed, u64 ip)
{
	u64 registers[REGISTER_WORDS];
	const struct raw_stack stack = { .user = USER_STACK_WHOLE,
					 .registers = registers,
					 .bytes = (const u8 *)&ip,
					 .base = 0x1000,
					 .size = sizeof(ip) };
	struct frames frames = { .limit = MAX_NAMES };
	const struct frame leaf = { .ip = blamed,
				    .place = &code_site(reader, blamed, false)->place };

	/* The others include arm64's link register. */
	for (size_t i = 0; i < REGISTER_WORDS; i++)
		registers[i] = i == WORD_SP ? 0x1000 + sizeof(u64) : ip;
	frames_add(&frames, ip, &code_site(reader, ip, false)->place);

	bool is_known = skid_undo(reader, &stack, &leaf, &frames);

	assert_int_equal(is_known, frames.all.count > 1);
	assert_int_equal(frames.all.items[0].ip, blamed);
	free(frames.all.items);
	return frames.all.count;
}

TEST(a_function_that_has_returned_gets_the_caller_that_called_it)
{
	struct live_host live;
	struct tracker tracker = { .host = &live.host };
	struct code_index index = { .host = &live.host,
				    .tracker = &tracker,
				    .modules.files = &tracker.files };
	u64 ip = return_address();

	live_host_init(&live, 0);
	tracker_init(&tracker, 0);

	struct code_reader reader = { .index = &index,
				      .process = tracker_process(&tracker, getpid()),
				      .tid = getpid() };

	assert_int_equal(depth_after_return(&reader, (u64)return_address, ip), 2);
	assert_int_equal(depth_after_return(&reader, (u64)count_look_up, ip), 1);
	tracker_deinit(&tracker);
	code_index_deinit(&index);
	live_host_deinit(&live);
}

int site_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_site_is_kept_only_while_it_is_used),
		cmocka_unit_test(a_skid_keeps_only_the_callers_that_are_known),
		cmocka_unit_test(a_function_that_has_returned_gets_the_caller_that_called_it),
	};

	return cmocka_run_group_tests_name("sites", tests, NULL, NULL);
}
