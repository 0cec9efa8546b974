#include "capture/sideband.h"

#include "base/alloc.h"
#include "unit.h"

#define RING_SIZE (16 * KIB)

struct fake_record {
	struct perf_event_header header;
	u64 body[2], time;
};

struct fake_sideband {
	struct perf_event_mmap_page page;
	struct fake_record records[RING_SIZE / sizeof(struct fake_record)];
};

static void note_gap(void *start, const struct change *change)
{
	if (change->kind == CHANGE_GAP)
		*(u64 *)start = change->time;
}

/* Reads a full ring, in which each record's time is its index. */
static u64 gap_start_with_loss_at(size_t loss)
{
	AUTO_FREE struct fake_sideband *fake = xcalloc(1, sizeof(*fake));
	u64 start = 0;

	fake->page.data_offset = offsetof(struct fake_sideband, records);
	fake->page.data_head = RING_SIZE;
	for (size_t i = 0; i < ARRAY_SIZE(fake->records); i++)
		fake->records[i] =
			(struct fake_record){ { i == loss ? PERF_RECORD_LOST : PERF_RECORD_EXIT, 0,
						sizeof(struct fake_record) },
					      .time = i };
	sideband_read(&(struct sideband){ .page = &fake->page, .size = RING_SIZE },
		      &(struct sideband_handlers){ .change = note_gap, .context = &start });
	return start;
}

TEST(a_gap_starts_at_the_loss_though_a_record_fitted_after_it)
{
	assert_int_equal(gap_start_with_loss_at(510), 509);
}

TEST(a_loss_of_the_read_before_does_not_lengthen_a_gap)
{
	assert_int_equal(gap_start_with_loss_at(0), 511);
}

int sideband_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_gap_starts_at_the_loss_though_a_record_fitted_after_it),
		cmocka_unit_test(a_loss_of_the_read_before_does_not_lengthen_a_gap)
	};

	return cmocka_run_group_tests_name("sideband", tests, NULL, NULL);
}
