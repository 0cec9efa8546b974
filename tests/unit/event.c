/* The attributes that are opened on CPUs which we do not have, from copies of their sysfs. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <sys/stat.h>
#ifdef __x86_64__
#include <Zydis/Zydis.h>
#endif

#include "base/buffer.h"
#include "base/fs.h"
#include "bpf/update.h"
#include "capture/budget.h"
#include "event/clock.h"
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

		assert_true(dprintf(fd, "%s\n", content ?: "") > 0);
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

/* Parses again for the last fixture, whose drivers now answer as `try_open` does. */
static int parse_with_driver(const char *events,
			     int (*try_open)(const struct perf_event_attr *attr, u32 cpu))
{
	reset((struct event_options){});
	list.pmus.try_open = try_open;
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

TEST(a_cpu_that_was_offline_gets_its_kinds_encoding)
{
	assert_int_equal(parse("alder-lake", "mem_stores", (struct event_options){}), 0);

	AUTO_FREE char *path = xasprintf("%s/cpu_atom/cpus", root);
	AUTO_CLOSE int fd = creat(path, 0600);

	assert_true(dprintf(fd, "16-24\n") > 0);
	open_on(24, 0);
	pmus_learn_cpu(&list.pmus, 24);
	assert_pebs(open_on(24, 1), 10, 0x06d0, 0, NO_LEADER);
}

TEST(a_pmu_without_cpus_is_left_out)
{
	assert_int_equal(parse("alder-lake-without-small-cores", "mem_loads,cycles",
			       (struct event_options){}),
			 0);
	assert_pebs(open_on(0, 3) + 1, 4, 0x01cd, 3, 0);
	assert_int_equal(list.events.items[1].encoding_count, 1);
}

static int refuse_loads(const struct perf_event_attr *attr, u32 cpu UNUSED)
{
	return attr->config == 0x01cd ? ENXIO : 0;
}

static int refuse_this_user(const struct perf_event_attr *attr UNUSED, u32 cpu UNUSED)
{
	return EACCES;
}

TEST(a_guest_that_refuses_the_load_event_uses_the_timer_for_stores_too)
{
	parse("skylake", "cs", (struct event_options){});
	assert_int_equal(parse_with_driver("mem_stores,mem_loads", refuse_loads), 0);
	array_for_each(event, &list.events)
		assert_int_equal(event->memory_source, MEMORY_SOURCE_TIMER);
	assert_int_equal(parse_with_driver("mem_loads", refuse_this_user), 0);
	assert_int_equal(list.events.items[0].memory_source, MEMORY_SOURCE_PEBS);
}

static int refuse_caches_on_small_cores(const struct perf_event_attr *attr, u32 cpu)
{
	return attr->type == PERF_TYPE_HW_CACHE && cpu >= 16 ? ENOENT : 0;
}

TEST(an_event_that_one_kind_of_core_lacks_is_opened_on_the_other)
{
	parse("alder-lake", "cs", (struct event_options){});
	assert_int_equal(
		parse_with_driver("{L1-dcache-load-misses,cycles}", refuse_caches_on_small_cores),
		0);
	assert_int_equal(open_on(0, 2)->attr.config >> 32, 4);
	assert_true(open_on(ATOM_CPU, 1)->event == 1 && open_on(ATOM_CPU, 1)->leader == NO_LEADER);
}

TEST(precise_cycles_on_zen_are_fitted_to_ibs)
{
	assert_int_equal(parse("zen", "cycles:up,cycles:P,r00c1:kP,instructions:uP",
			       (struct event_options){ .period = 10007 }),
			 0);

	const struct opening *all = open_on(0, 4);

	for (int i = 0; i < 3; i++) {
		assert_int_equal(all[i].attr.precise_ip, i ? 2 : 1);
		assert_int_equal(all[i].attr.sample_period, 10000);
		assert_false(all[i].attr.exclude_kernel || all[i].attr.exclude_user ||
			     all[i].attr.exclude_hv || all[i].attr.exclude_guest);
	}
	assert_true(list.events.items[0].skip_kernel && list.events.items[2].skip_user);
	assert_true(!all[3].attr.precise_ip && all[3].attr.exclude_kernel &&
		    all[3].attr.sample_period == 10007);
	assert_int_equal(parse("zen", "cycles:Gp", (struct event_options){}), -1);
}

TEST(the_auxiliary_leader_is_pinned_and_leaves_guests_out_with_its_group)
{
	assert_int_equal(
		parse("sapphire-rapids", "mem_loads:D,cycles:GH,cs", (struct event_options){}), 0);

	const struct opening *all = open_on(0, 4);

	assert_true(all[0].attr.pinned && !all[1].attr.pinned && !all[2].attr.pinned);
	assert_true(all[0].attr.exclude_guest && all[1].attr.exclude_guest);
	assert_false(all[2].attr.exclude_guest || all[3].attr.exclude_guest);
}

TEST(the_vendors_memory_events_in_each_spelling)
{
	assert_int_equal(
		parse("sapphire-rapids",
		      "mem_trans_retired.load_latency_gt_64,"
		      "MEM_TRANS_RETIRED.LOAD_LATENCY/ldlat=9/,"
		      "mem_trans_retired:load_latency:ldlat=7,mem_uops_retired.all_stores:pp",
		      (struct event_options){}),
		0);

	const struct opening *all = open_on(0, 7);

	assert_pebs(&all[1], 4, 0x01cd, 64, 0);
	assert_pebs(&all[3], 4, 0x01cd, 9, 2);
	assert_pebs(&all[5], 4, 0x01cd, 7, 4);
	assert_pebs(&all[6], 4, 0x02cd, 0, NO_LEADER);
}

#ifdef __x86_64__

/* Whether the first operand is in memory, and is both read and written. */
static bool zydis_sees_update(const ZydisDecodedOperand *first)
{
	return first->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       first->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT &&
	       first->actions & ZYDIS_OPERAND_ACTION_MASK_READ &&
	       first->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
}

/* These change the processor's own state, and no profile will meet them. */
static bool is_system_instruction(const ZydisDecodedInstruction *instruction)
{
	return instruction->meta.category == ZYDIS_CATEGORY_XSAVE ||
	       instruction->meta.category == ZYDIS_CATEGORY_XSAVEOPT ||
	       instruction->meta.category == ZYDIS_CATEGORY_CET;
}

TEST(updates_of_memory_are_told_as_a_real_decoder_tells_them)
{
	static const char *const starts[] = {
		"",	    "\x48",	"\x0f",	       "\xf0\x41", "\x65\xf0\x48\x0f",
		"\x66\x0f", "\xf3\x0f", "\x2e\x67\x66"
	};
	ZydisDecoder decoder;
	u32 updates = 0;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		for (u32 rest = 0; rest <= UINT16_MAX; rest++) {
			ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {};
			ZydisDecodedInstruction instruction;
			u64 code[2] = {};

			memcpy(stpcpy((char *)code, starts[i]), &rest, sizeof(rest));
			if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, sizeof(code),
							       &instruction, operands)) ||
			    is_system_instruction(&instruction))
				continue;
			if (instruction_updates_memory(code[0]) != zydis_sees_update(operands))
				fail_msg("they differ on %#lx", code[0]);
			updates += zydis_sees_update(operands);
		}
	}
	assert_true(updates > 10000);
}

#endif

TEST(vendor_names_come_from_libpfm)
{
	pfm_terminate();
	setenv("LIBPFM_FORCE_PMU", "skl", 1);
	assert_int_equal(
		parse("skylake",
		      "MEM_LOAD_RETIRED:L3_MISS:u,br_misp_retired.all_branches/period=5000/",
		      (struct event_options){}),
		0);

	const struct opening *all = open_on(0, 2);

	assert_pebs(&all[0], 4, 0x20d1, 0, NO_LEADER);
	assert_true(all[0].attr.exclude_kernel);
	assert_true((all[1].attr.config & 0xff) == 0xc5 && !all[1].attr.precise_ip &&
		    all[1].attr.sample_period == 5000);
	pfm_terminate();
	setenv("LIBPFM_FORCE_PMU", "snbep_unc_imc0", 1);
	assert_int_equal(parse("skylake", "UNC_M_CAS_COUNT:RD", (struct event_options){}), -1);
	assert_true(list.machine_is_at_fault);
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
	assert_int_equal(parse("skylake", "{cycles,instructions},faults:u",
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
	assert_int_equal(budget_for(&list, &stacks, &cpus, 0).descriptors, 5176);
	assert_int_equal(parse("no-pmu", "page-faults", (struct event_options){}), 0);

	struct budget budget = budget_for(&list, &stacks, &cpus, 0);

	assert_true(budget.ring_size == MIB && budget.sideband_size == 128 * KIB &&
		    budget.descriptors == 1080);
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
		/* Counting, since names repeat. */
		reset((struct event_options){ .counting = true });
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
		cmocka_unit_test(a_cpu_that_was_offline_gets_its_kinds_encoding),
		cmocka_unit_test(a_pmu_without_cpus_is_left_out),
		cmocka_unit_test(a_guest_that_refuses_the_load_event_uses_the_timer_for_stores_too),
		cmocka_unit_test(an_event_that_one_kind_of_core_lacks_is_opened_on_the_other),
		cmocka_unit_test(precise_cycles_on_zen_are_fitted_to_ibs),
		cmocka_unit_test(
			the_auxiliary_leader_is_pinned_and_leaves_guests_out_with_its_group),
		cmocka_unit_test(the_vendors_memory_events_in_each_spelling),
#ifdef __x86_64__
		cmocka_unit_test(updates_of_memory_are_told_as_a_real_decoder_tells_them),
#endif
		cmocka_unit_test(vendor_names_come_from_libpfm),
		cmocka_unit_test(faults_are_thinned_after_the_filter),
		cmocka_unit_test(a_counted_hardware_group_carries_a_clock),
		cmocka_unit_test(the_budget_for_256_cpus),
		cmocka_unit_test(random_lists_keep_their_names_periods_and_groups),
	};

	return cmocka_run_group_tests_name("events", tests, set_up, tear_down);
}
