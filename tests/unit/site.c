#include "symbol/kernel.h"
#include "unit.h"

#define HOT 0xffffffff81000010
#define COLD 0xffffffff81000020

static const char *count_look_up(void *count, u64 address)
{
	++*(int *)count;
	return address == HOT ? "hot+0x10/0x40" : "cold+0x20/0x40 [module]";
}

TEST(a_site_is_kept_only_while_it_is_used)
{
	int look_ups = 0;
	struct kernel_names names = { count_look_up, &look_ups };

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

int site_tests(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		a_site_is_kept_only_while_it_is_used) };

	return cmocka_run_group_tests_name("sites", tests, NULL, NULL);
}
