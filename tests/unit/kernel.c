/* What works around the kernel: clocks that fall into step, and states that hang or mislead. */
#include "unit.h"

#include "bpf/entry.h"
#include "capture/usercopy.h"
#include "event/clock.h"

TEST(spread_clocks_add_up_to_the_rate)
{
	for (u64 rate = 1; rate <= 100000; rate = rate * 3 + 1) {
		const struct event event = { .kind = &clock_kind, .frequency = rate };
		u64 periods[SPREAD_CLOCKS], again[SPREAD_CLOCKS];
		double sum = 0;

		clocks_draw_periods(&event, periods);
		clocks_draw_periods(&event, again);
		for (int i = 0; i < SPREAD_CLOCKS; i++)
			sum += (double)clocks_period(&event) / (double)periods[i];
		assert_true(sum > 0.9999 && sum < 1.0001);
		assert_memory_not_equal(periods, again, sizeof(periods));
	}
	assert_false(clocks_are_spread(&(struct event){ .kind = &clock_kind, .period = 50000 }));
}

TEST(kernels_that_can_hang_are_told_by_their_upstream_version)
{
	static const struct {
		const char *version, *signature;
		bool can_hang;
	} kernels[] = {
		{ "Linux version 5.18.19 (gcc) #1 SMP", NULL, false },
		{ "Linux version 5.19.0 (gcc) #1 SMP", NULL, true },
		{ "Linux version 6.1.35-x (gcc) #1 SMP", NULL, true },
		{ "Linux version 6.1.36 (gcc (Debian 12.2.0-14)) #1 SMP", NULL, false },
		{ "Linux version 6.1.300 (gcc) #1 SMP", NULL, false },
		{ "Linux version 6.3.9 (gcc) #1 SMP", NULL, true },
		{ "Linux version 6.4 (gcc) #1 SMP", NULL, false },
		{ "Linux version 6.1.0-9-amd64 (Debian 12.2.0-14) #1 SMP Debian 6.1.27-1", NULL,
		  true },
		{ "Linux version 6.1.0-10-amd64 (Debian 12.2.0-14) #1 SMP Debian 6.1.38-2", NULL,
		  false },
		{ "Linux version 6.1.0-1036-oem #36", "Ubuntu 6.1.0-1036.36-oem 6.1.77", false },
		{ "Linux version 6.2.0-26-generic #26", "Ubuntu 6.2.0-26.26-generic 6.2.13", true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kernels); i++)
		assert_int_equal(
			usercopy_version_can_hang(kernels[i].version, kernels[i].signature),
			kernels[i].can_hang);
}

TEST(an_nmi_in_entry_code_is_told)
{
	const u64 kernel = 0xffffffff81000000, saved_at = 0xffffc90000403f58;
	const u64 end = saved_at + REGISTER_WORDS * sizeof(u64), user_sp = 0x7ffd00000000;

	assert_true(entry_is_unfinished(kernel, user_sp, saved_at));
	assert_true(entry_is_unfinished(kernel, 0xfffffe0000003000, saved_at));
	assert_true(entry_is_unfinished(kernel, end, saved_at));
	assert_true(entry_is_unfinished(0x401000, saved_at + 8, saved_at));
	assert_false(entry_is_unfinished(kernel, saved_at, saved_at));
	assert_false(entry_is_unfinished(kernel, 0xffffc90000003f00, saved_at));
	assert_false(entry_is_unfinished(0x401000, user_sp, saved_at));
}

int kernel_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spread_clocks_add_up_to_the_rate),
		cmocka_unit_test(kernels_that_can_hang_are_told_by_their_upstream_version),
		cmocka_unit_test(an_nmi_in_entry_code_is_told),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
