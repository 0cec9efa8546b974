/* The attributes that are opened on CPUs which we do not have, from copies of their sysfs. */
#include <fcntl.h>
#include <ftw.h>
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/fs.h"
#include "capture/budget.h"
#include "event/clocks.h"
#include "event/plan.h"
#include "unit.h"

#define VENDOR_GROUP "{MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=3,MEM_UOPS_RETIRED:ALL_STORES}"
#define MEMORY_TYPES (PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT)
#define ATOM_CPU 20

static char sysfs[] = "/tmp/tgprof-sysfs-XXXXXX";
static struct event_list list;
static struct plan plan;
static char *root;

/* Each line of a fixture is a path, a space and that file's content. */
static void unpack_fixture(const char *name)
{
	AUTO_FREE char *lines = fs_read("tests/fixtures/pmu/%s", name);

	assert_non_null(lines);
	for (char *rest = lines; rest;) {
		char *content = strsep(&rest, "\n");
		AUTO_FREE char *path = xasprintf("%s/%s", root, strsep(&content, " "));

		for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
			*slash = '\0';
			mkdir(path, 0700);
		}

		AUTO_CLOSE int fd = creat(path, 0600);

		assert_true(dprintf(fd, "%s\n", content) > 0);
	}
}

static const char *no_tracefs(void)
{
	return NULL;
}

static void reset(struct event_options options)
{
	event_list_deinit(&list);
	list = (struct event_list){ .options = options,
				    .pmus.root = root,
				    .find_tracefs = no_tracefs };
}

static int parse(const char *fixture, const char *events, struct event_options options)
{
	free(root);
	root = xasprintf("%s/%s", sysfs, fixture);
	unpack_fixture(fixture);
	reset(options);
	return event_list_add(&list, events) ?: event_list_finish(&list);
}

static const struct opening *open_on(u32 cpu, size_t expected_count)
{
	plan_cpu(&plan, &list, cpu);
	assert_int_equal(plan.openings.count, expected_count);
	return plan.openings.items;
}

static void assert_pebs(const struct opening *opening, u32 type, u64 config, u64 latency,
			int leader)
{
	const struct perf_event_attr *attr = &opening->attr;

	assert_int_equal(attr->type, type);
	assert_int_equal(attr->config, config);
	assert_int_equal(attr->config1, latency);
	assert_int_equal(attr->precise_ip, 2);
	assert_int_equal(attr->sample_type & MEMORY_TYPES, MEMORY_TYPES);
	/* Large PEBS is off. */
	assert_true(attr->wakeup_events == 1 && !attr->watermark);
	assert_true(attr->sample_period && opening->role == OPEN_EVENT &&
		    opening->cookie == opening->event);
	assert_int_equal(opening->leader, leader);
}

static void assert_auxiliary(const struct opening *opening)
{
	assert_true(opening->role == OPEN_AUXILIARY && opening->leader == NO_LEADER);
	assert_true(opening->attr.type == 4 && opening->attr.config == 0x8203 &&
		    !opening->attr.sample_period);
}

TEST(skylake)
{
	assert_int_equal(parse("skylake", "mem_loads,mem_stores",
			       (struct event_options){ .min_latency = 30, .stacks = true }),
			 0);

	const struct opening *all = open_on(0, 2);

	assert_pebs(&all[0], 4, 0x01cd, 30, NO_LEADER);
	assert_pebs(&all[1], 4, 0x82d0, 0, NO_LEADER);
	assert_true(all[0].attr.freq && all[0].attr.sample_freq == 997 &&
		    all[0].attr.sample_type & PERF_SAMPLE_CALLCHAIN);
	assert_int_equal(parse("skylake", VENDOR_GROUP, (struct event_options){ .period = 10007 }),
			 0);
	all = open_on(0, 2);
	assert_pebs(&all[0], 4, 0x01cd, 3, NO_LEADER);
	assert_pebs(&all[1], 4, 0x82d0, 0, 0);
	assert_true(!all[1].attr.freq && all[1].attr.sample_period == 10007 &&
		    !(all[1].attr.sample_type & PERF_SAMPLE_CALLCHAIN));
}

TEST(sapphire_rapids_loads_go_behind_the_auxiliary_event)
{
	static const char *const spellings[] = { "mem_loads", "cpu/event=0xcd,umask=1,ldlat=3/",
						 "cpu/mem-loads/pp" };

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		assert_int_equal(parse("sapphire-rapids", spellings[i], (struct event_options){}),
				 0);
		assert_auxiliary(open_on(0, 2));
		assert_pebs(open_on(0, 2) + 1, 4, 0x01cd, 3, 0);
	}
	assert_int_equal(parse("sapphire-rapids", "mem_stores", (struct event_options){}), 0);
	assert_pebs(open_on(0, 1), 4, 0x02cd, 0, NO_LEADER);
}

static void assert_group_with_auxiliary(const struct opening *all)
{
	assert_auxiliary(&all[0]);
	assert_pebs(&all[1], 4, 0x01cd, 3, 0);
	assert_pebs(&all[2], 4, 0x02cd, 0, 0);
	assert_true(all[1].event == 0 && all[2].event == 1);
}

TEST(the_vendor_group_on_sapphire_rapids_and_alder_lake)
{
	assert_int_equal(parse("sapphire-rapids", VENDOR_GROUP, (struct event_options){}), 0);
	assert_group_with_auxiliary(open_on(0, 3));
	assert_int_equal(parse("alder-lake", VENDOR_GROUP, (struct event_options){}), 0);
	assert_group_with_auxiliary(open_on(0, 3));
	assert_pebs(open_on(ATOM_CPU, 2), 10, 0x05d0, 3, NO_LEADER);
	assert_pebs(open_on(ATOM_CPU, 2) + 1, 10, 0x06d0, 0, 0);
}

TEST(each_kind_of_core_gets_its_own_encoding)
{
	assert_int_equal(parse("alder-lake",
			       "instructions:u,LLC-load-misses,r01c4,slots,cpu_core/cpu-cycles/",
			       (struct event_options){}),
			 0);

	const struct opening *all = open_on(ATOM_CPU, 3);

	assert_true(all[0].attr.type == PERF_TYPE_HARDWARE &&
		    all[0].attr.config == ((u64)10 << 32 | PERF_COUNT_HW_INSTRUCTIONS));
	assert_true(all[0].attr.exclude_kernel && !all[0].attr.exclude_user &&
		    all[0].attr.sample_freq == 99);
	assert_true(all[1].attr.type == PERF_TYPE_HW_CACHE &&
		    all[1].attr.config == ((u64)10 << 32 | 0x10002));
	assert_true(all[2].attr.type == 10 && all[2].attr.config == 0x01c4 &&
		    !all[2].attr.precise_ip);
	all = open_on(15, 5);
	assert_true(all[0].attr.config >> 32 == 4 && all[3].attr.config == 0x0400 &&
		    all[4].attr.config == 0x3c);
	open_on(24, 0);

	struct cpus online;

	cpus_parse(&online, "0,2-19");
	assert_int_equal(plan_uncovered_cpus(&list.events.items[0], &online), 0);
	assert_int_equal(plan_uncovered_cpus(&list.events.items[3], &online), 4);
}

TEST(zen_opens_one_ibs_event_for_loads_and_stores)
{
	static const char *const spellings[] = { "mem_loads:u,mem_stores", VENDOR_GROUP };

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		assert_int_equal(
			parse("zen", spellings[i], (struct event_options){ .min_latency = 30 }), 0);

		const struct perf_event_attr *attr = &open_on(0, 1)->attr;

		assert_true(attr->type == 11 && attr->config == 1 << 19 && !attr->precise_ip);
		assert_int_equal(attr->sample_type & (MEMORY_TYPES | PERF_SAMPLE_RAW),
				 MEMORY_TYPES);
		assert_false(attr->exclude_kernel || attr->exclude_user || attr->exclude_hv ||
			     attr->exclude_guest || attr->exclude_idle);
		assert_int_equal(open_on(0, 1)->cookie, SPLIT_COOKIE(0, 1));
		assert_int_equal(list.events.items[0].skip_kernel, i == 0);
		assert_int_equal(list.events.items[0].min_latency, i == 0 ? 30 : 0);
	}
	assert_int_equal(parse("zen", "cs,mem_stores,cpu/event=0x1c0/", (struct event_options){}),
			 0);
	assert_int_equal(open_on(0, 3)[1].cookie, SPLIT_COOKIE(NO_EVENT, 1));
	assert_int_equal(open_on(0, 3)[2].attr.config, 0x1000000c0);
}

TEST(guests_fall_back_on_the_timer)
{
	static const char *const guests[] = { "no-pmu", "alder-lake-guest" };

	for (size_t i = 0; i < ARRAY_SIZE(guests); i++) {
		assert_int_equal(parse(guests[i], "mem_loads", (struct event_options){}), 0);
		assert_int_equal(open_on(0, 1 + SPREAD_CLOCKS)->attr.type, PERF_TYPE_SOFTWARE);
		assert_int_equal(list.events.items[0].memory_source, MEMORY_SOURCE_TIMER);
	}
	assert_int_equal(parse("no-pmu", "arm_spe_0//", (struct event_options){}), -1);
}

TEST(vendor_names_come_from_libpfm)
{
	pfm_terminate();
	setenv("LIBPFM_FORCE_PMU", "skl", 1);
	assert_int_equal(
		parse("skylake",
		      "MEM_LOAD_RETIRED:L3_MISS:u,BR_MISP_RETIRED.ALL_BRANCHES/period=5000/",
		      (struct event_options){}),
		0);

	const struct opening *all = open_on(0, 2);

	assert_pebs(&all[0], 4, 0x20d1, 0, NO_LEADER);
	assert_true(all[0].attr.exclude_kernel);
	assert_true((all[1].attr.config & 0xff) == 0xc5 && !all[1].attr.precise_ip &&
		    all[1].attr.sample_period == 5000);
	pfm_terminate();
	unsetenv("LIBPFM_FORCE_PMU");
}

TEST(faults_are_thinned_after_the_filter)
{
	assert_int_equal(parse("no-pmu", "faults,cpu-clock",
			       (struct event_options){
				       .period = 50, .frequency = 200000, .max_frequency = 9000 }),
			 0);

	const struct opening *all = open_on(0, 2 + SPREAD_CLOCKS);

	assert_true(all[0].attr.sample_period == 1 && list.events.items[0].period == 50);
	assert_false(all[0].attr.sample_type & PERF_SAMPLE_PERIOD);
	assert_int_equal(all[1].attr.sample_period, NS_PER_SEC / 9000);
}

TEST(a_counted_hardware_group_carries_a_clock)
{
	assert_int_equal(parse("skylake", "{cycles,instructions},faults",
			       (struct event_options){ .counting = true }),
			 0);

	const struct opening *all = open_on(0, 4);

	assert_true(all[1].leader == 0 && all[2].leader == 0 && all[2].role == OPEN_GROUP_CLOCK &&
		    all[3].leader == NO_LEADER);
	assert_false(all[0].attr.sample_period);
}

TEST(the_budget_for_256_cpus)
{
	const struct program_options stacks = { .stack_mode = STACKS_COPY,
						.stack_bytes = 256 * KIB };
	struct cpus cpus;

	cpus_parse(&cpus, "0-255");
	assert_int_equal(parse("no-pmu", "cpu-clock", (struct event_options){}), 0);
	assert_int_equal(budget_for(&list, &(struct program_options){}, &cpus, 0).ring_size,
			 256 * KIB);
	assert_int_equal(parse("no-pmu", "page-faults", (struct event_options){}), 0);

	struct budget budget = budget_for(&list, &stacks, &cpus, 0);

	assert_true(budget.ring_size == MIB && budget.sideband_size == 128 * KIB &&
		    budget.descriptors == 1072);
}

/* Adds one random, well-formed event, and returns the period that it asks for. */
static u64 add_random_event(struct buffer *text, u64 *seed)
{
	static const char *const names[] = { "cycles", "page_faults", "cs", "r1c0",
					     "dTLB-load-misses" };
	static const char *const modifiers[] = { "", "u", "k", "uk" };
	const char *modifier = modifiers[random_below(seed, ARRAY_SIZE(modifiers))];
	u64 period = random_below(seed, 2) * (1 + random_below(seed, 99999));

	if (period && random_below(seed, 2))
		buffer_printf(text, "cpu/event=0x3c,period=%lu,umask=1/%s", period, modifier);
	else if (period)
		buffer_printf(text, "%s/period=%#lx/%s",
			      names[random_below(seed, ARRAY_SIZE(names))], period, modifier);
	else
		buffer_printf(text, "%s%s%s", names[random_below(seed, ARRAY_SIZE(names))],
			      *modifier ? ":" : "", modifier);
	return period;
}

TEST(random_lists_keep_their_names_periods_and_groups)
{
	u64 seed = 3;

	parse("skylake", "cs", (struct event_options){});
	for (int round = 0; round < 500; round++) {
		struct {
			size_t start, end;
			u64 period;
			u32 group;
		} expected[16];
		struct buffer text = {};
		u32 count = 0;

		while (count < 12) {
			u32 first = count, members = random_below(&seed, 4);

			buffer_printf(&text, "%s%s", count ? "," : "", members ? "{" : "");
			for (; count < first + MAX(members, 1); count++) {
				buffer_add_text(&text, count > first ? ", " : "");
				expected[count].start = text.length;
				expected[count].period = add_random_event(&text, &seed);
				expected[count].end = text.length;
				expected[count].group = first;
			}
			buffer_add_text(&text, members ? "}" : "");
		}
		reset((struct event_options){});
		assert_int_equal(event_list_add(&list, buffer_text(&text)), 0);
		assert_int_equal(list.events.count, count);
		for (u32 i = 0; i < count; i++) {
			text.data[expected[i].end] = '\0';
			assert_string_equal(list.events.items[i].name,
					    text.data + expected[i].start);
			assert_true(list.events.items[i].period == expected[i].period &&
				    list.events.items[i].group == expected[i].group);
		}
		free(text.data);
	}
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
			struct FTW *position UNUSED)
{
	return remove(path);
}

static int set_up(void **state UNUSED)
{
	return mkdtemp(sysfs) ? 0 : -1;
}

static int tear_down(void **state UNUSED)
{
	return nftw(sysfs, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int event_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(skylake),
		cmocka_unit_test(sapphire_rapids_loads_go_behind_the_auxiliary_event),
		cmocka_unit_test(the_vendor_group_on_sapphire_rapids_and_alder_lake),
		cmocka_unit_test(each_kind_of_core_gets_its_own_encoding),
		cmocka_unit_test(zen_opens_one_ibs_event_for_loads_and_stores),
		cmocka_unit_test(guests_fall_back_on_the_timer),
		cmocka_unit_test(vendor_names_come_from_libpfm),
		cmocka_unit_test(faults_are_thinned_after_the_filter),
		cmocka_unit_test(a_counted_hardware_group_carries_a_clock),
		cmocka_unit_test(the_budget_for_256_cpus),
		cmocka_unit_test(random_lists_keep_their_names_periods_and_groups),
	};

	return cmocka_run_group_tests_name("events", tests, set_up, tear_down);
}
