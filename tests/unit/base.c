#include <stdio.h>

#include "base/buffer.h"
#include "base/cpus.h"
#include "base/parse.h"
#include "base/table.h"
#include "format/counts.h"
#include "format/writer.h"
#include "symbol/demangle.h"
#include "symbol/spans.h"
#include "unit.h"

TEST(numbers_are_written_as_printf_writes_them)
{
	struct buffer ours = {};
	char theirs[128];
	u64 seed = 1;

	for (int i = 0; i < 100000; i++) {
		u64 value = (random_below(&seed, (u64)1 << 32) << 32 |
			     random_below(&seed, (u64)1 << 32)) >>
			    i % 64;

		value = i < 2 ? -(u64)i : value;
		ours.length = 0;
		buffer_add_unsigned(&ours, value);
		buffer_add_char(&ours, ' ');
		buffer_add_signed(&ours, (s64)value);
		buffer_add_char(&ours, ' ');
		buffer_add_hex(&ours, value);
		buffer_add_char(&ours, ' ');
		buffer_add_seconds(&ours, value);
		snprintf(theirs, sizeof(theirs), "%lu %ld %lx %lu.%06lu", value, (s64)value, value,
			 value / NS_PER_SEC, value % NS_PER_SEC / 1000);
		assert_string_equal(buffer_text(&ours), theirs);
	}
	free(ours.data);
}

TEST(durations)
{
	static const char *const bad[] = { "",	  "s",	 "-1",	  "1e3",   "0x10",
					   "nan", "1 s", "1.2.3", "5days", "99999999999h" };
	u64 ns;

	assert_true(parse_duration("10", &ns) && ns == 10 * NS_PER_SEC);
	assert_true(parse_duration("1.5s", &ns) && ns == 1500 * NS_PER_MS);
	assert_true(parse_duration("500ms", &ns) && ns == 500 * NS_PER_MS);
	assert_true(parse_duration("2m", &ns) && ns == 120 * NS_PER_SEC);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(parse_duration(bad[i], &ns));
}

TEST(cpu_lists_with_gaps)
{
	struct cpus cpus;

	assert_true(cpus_parse(&cpus, "1,3-4,127"));
	assert_true(!cpus_has(&cpus, 0) && cpus_has(&cpus, 1) && !cpus_has(&cpus, 2) &&
		    cpus_has(&cpus, 4));
	assert_int_equal(cpus_count(&cpus), 4);
	assert_int_equal(cpus_end(&cpus), 128);
	assert_false(cpus_parse(&cpus, "0-99999"));
}

TEST(a_table_agrees_with_an_array)
{
	static char values[512];
	void *model[ARRAY_SIZE(values)] = {};
	struct table table = {};
	u64 seed = 2;

	for (int i = 0; i < 200000; i++) {
		u64 index = random_below(&seed, ARRAY_SIZE(values)), key = index << 12;
		void *value = random_below(&seed, 2) ? &values[index] : NULL;

		assert_ptr_equal(table_get(&table, key), model[index]);
		assert_ptr_equal(value ? table_put(&table, key, value) : table_remove(&table, key),
				 model[index]);
		model[index] = value;
	}
	table_clear(&table, NULL);
}

TEST(a_span_is_found_only_if_it_holds_the_address)
{
	struct spans spans = {};

	array_push(&spans.all, (struct span){ 0x500000, 0x100, 5, { "alias" } });
	array_push(&spans.all, (struct span){ 0x500010, 0x10, 0, { "nested" } });
	array_push(&spans.all, (struct span){ 0x1000, 0, 0, { "no size" } });
	array_push(&spans.all, (struct span){ 0x500000, 0x100, 1, { "best" } });
	spans_sort(&spans);
	assert_string_equal(spans_find(&spans, 0x500018)->name, "nested");
	assert_string_equal(spans_find(&spans, 0x5000ff)->name, "best");
	assert_null(spans_find(&spans, 0x500100));
	assert_null(spans_find(&spans, 0x1000));
	assert_string_equal(spans_find_start(&spans, 0x1000)->name, "no size");
	free(spans.all.items);
}

TEST(a_name_that_expands_without_bound_stays_mangled)
{
	struct buffer bomb = {};

	buffer_add_text(&bomb, "_Z1fI1AIiiE");
	for (int i = 1; i < 35; i++)
		buffer_printf(&bomb, "S0_IS%c_S%c_E", "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i],
			      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i]);
	buffer_add_text(&bomb, "Evv");

	AUTO_FREE char *mangled = buffer_text(&bomb);
	AUTO_FREE char *name = demangle(mangled);
	AUTO_FREE char *ordinary = demangle("_ZN2db5Table4scanEi@@V1");

	assert_string_equal(name, mangled);
	assert_string_equal(ordinary, "db::Table::scan");
}

TEST(multiplexed_counts_are_scaled)
{
	u64 scaled;

	assert_true(count_scale((struct count){ 100, 10, 5 }, &scaled) && scaled == 200);
	assert_false(count_scale((struct count){ 0, 10, 0 }, &scaled));
	assert_true(count_scale((struct count){ (u64)1 << 62, 4, 2 }, &scaled) &&
		    scaled == (u64)1 << 63);
	/* The target never ran, so nothing was missed. */
	assert_true(count_scale((struct count){}, &scaled) && scaled == 0);
}

TEST(a_table_of_counts_shows_shares_and_ratios)
{
	const struct count_row rows[] = { { "cycles:u", false, { 1000, 10, 5 } },
					  { "instructions:u", false, { 3000, 10, 10 } },
					  { "r1", false, { 0, 10, 0 } } };
	struct buffer table = {};

	counts_add_table(
		&table,
		&(struct count_set){ .elapsed = 10, .row_count = ARRAY_SIZE(rows), .rows = rows });
	assert_non_null(strstr(buffer_text(&table), "2,000  cycles:u         50.0%"));
	assert_non_null(strstr(buffer_text(&table), "1.50 instructions per cycle"));
	assert_non_null(strstr(buffer_text(&table), "not counted  r1"));
	free(table.data);
}

static void write_one(struct writer *writer, struct place *place)
{
	static const struct event_label event = { .name = "x" };
	const struct sample sample = {
		.event = &event, .period = 1, .comm = "", .leaf.place = place
	};

	writer->sink.sample(&writer->sink, &sample);
}

static void assert_file_has(const char *path, const char *wanted)
{
	char text[512] = "";
	FILE *file = fopen(path, "r");

	assert_non_null(file);
	assert_true(fread(text, 1, sizeof(text) - 1, file));
	assert_non_null(strstr(text, wanted));
	fclose(file);
	unlink(path);
}

static void assert_windows_stand_alone(const struct format *format, const char *wanted)
{
	char directory[] = "/tmp/tgprof-XXXXXX";

	assert_non_null(mkdtemp(directory));

	AUTO_FREE char *first = xasprintf("%s/1", directory);
	AUTO_FREE char *nowhere = xasprintf("%s/no/where", directory);
	AUTO_FREE char *last = xasprintf("%s/2", directory);
	struct place place = { .sym = "f", .dso = "/bin/db", .build_id = "ab" };
	struct writer writer;

	assert_int_equal(
		writer_open(&writer, &(struct writer_options){ .path = first, .format = format }),
		0);
	write_one(&writer, &place);
	assert_int_equal(writer_next_window(&writer, nowhere), -1);
	assert_true(writer.sink.is_closed);
	write_one(&writer, &place);
	writer_next_window(&writer, last);
	assert_false(writer.sink.is_closed);
	write_one(&writer, &place);
	assert_int_equal(writer_finish(&writer), 0);
	assert_int_equal(writer.unwritten.items[0], 1);
	writer_deinit(&writer);
	assert_file_has(first, wanted);
	assert_file_has(last, wanted);
	assert_int_equal(rmdir(directory), 0);
}

TEST(each_window_of_a_writer_stands_alone)
{
	assert_windows_stand_alone(&json_format, "\"build_id\":\"ab\"");
	assert_windows_stand_alone(&folded_format, "f 1\n");
}

int base_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_are_written_as_printf_writes_them),
		cmocka_unit_test(durations),
		cmocka_unit_test(each_window_of_a_writer_stands_alone),
		cmocka_unit_test(multiplexed_counts_are_scaled),
		cmocka_unit_test(a_table_of_counts_shows_shares_and_ratios),
		cmocka_unit_test(cpu_lists_with_gaps),
		cmocka_unit_test(a_table_agrees_with_an_array),
		cmocka_unit_test(a_span_is_found_only_if_it_holds_the_address),
		cmocka_unit_test(a_name_that_expands_without_bound_stays_mangled),
	};

	return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}
