/* Where names come from: shared images, debug files, perf maps and the kernel. */
#include <elf.h>
#include <fcntl.h>

#include "replay.h"

#define HERE 0x10000000
#define SAME_ID "-Wl,--build-id=0x0123456789abcdef"

static const struct subject *genuine(void)
{
	return subject_build("genuine", "-DLEAF=aaa " SAME_ID, "");
}

/* Maps a file of the scratch directory in a process, and samples its one special function. */
static const char *name_in(struct replay *replay, u64 time, u32 pid, const char *file)
{
	u64 ip = HERE + genuine()->snapshot.function;
	AUTO_FREE char *path = replay_path(file);

	replay_map(replay, time, pid, code_at(HERE, path));

	const char *name = replay_name(replay, time, pid, ip);

	assert_string_equal(buffer_text(&replay->dso), path);
	return name;
}

static size_t image_bytes(const struct replay *replay)
{
	return resolver_totals(replay->resolver).image_bytes;
}

TEST(a_hundred_copies_share_one_image_and_keep_their_paths)
{
	name_in(*state, 1, 1, "genuine");

	size_t one = image_bytes(*state);

	assert_true(one > 0);
	replay_shell("for i in $(seq 2 100); do ln genuine copy$i; done");
	for (u32 pid = 2; pid <= 100; pid++) {
		AUTO_FREE char *file = xasprintf("copy%u", pid);

		assert_string_equal(name_in(*state, pid, pid, file), "aaa");
	}
	assert_int_equal(image_bytes(*state), one);
}

TEST(a_faked_build_id_gives_no_other_file_its_names)
{
	genuine();
	replay_shell("sed s/aaa/bad/g genuine > fake && test $(wc -c < fake) = $(wc -c < genuine)");
	assert_string_equal(name_in(*state, 1, 1, "fake"), "bad");
	assert_string_equal(name_in(*state, 2, 2, "genuine"), "aaa");
}

/* Moves the section headers to before the symbols, as some linkers have them. */
static off_t put_section_headers_first(const char *file)
{
	AUTO_FREE char *path = replay_path(file);
	AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
	Elf64_Shdr sections[64];
	Elf64_Ehdr header;
	off_t end = lseek(fd, 0, SEEK_END);
	u8 symbols[16 * KIB];

	assert_int_equal(pread(fd, &header, sizeof(header), 0), sizeof(header));

	ssize_t size = pread(fd, sections, sizeof(sections), (off_t)header.e_shoff);

	for (size_t i = 0; i < header.e_shnum; i++) {
		if (sections[i].sh_type != SHT_SYMTAB)
			continue;
		assert_true(pread(fd, symbols, sizeof(symbols), (off_t)sections[i].sh_offset) > 0);
		assert_true(pwrite(fd, symbols, sections[i].sh_size, end) > 0);
		sections[i].sh_offset = end;
	}
	assert_int_equal(pwrite(fd, sections, size, (off_t)header.e_shoff), size);
	return end;
}

TEST(a_copy_that_is_cut_short_takes_no_names_from_a_whole_one)
{
	genuine();
	replay_shell("cp genuine whole");
	replay_shell("head -c %ld whole > cut", put_section_headers_first("whole"));
	assert_string_equal(name_in(*state, 1, 1, "cut"), "?");
	assert_string_equal(name_in(*state, 2, 2, "whole"), "aaa");
}

TEST(stripped_copies_have_the_names_of_their_own_debug_files)
{
	genuine();
	replay_shell(
		"mkdir bare with forged && objcopy --only-keep-debug genuine with/app.debug && "
		"objcopy -S --add-gnu-debuglink=with/app.debug genuine with/app && "
		"cp with/app bare && cp with/app forged && sed s/aaa/bad/g with/app.debug > forged/app.debug");
	assert_string_equal(name_in(*state, 1, 1, "bare/app"), "?");
	assert_string_equal(name_in(*state, 2, 2, "forged/app"), "bad");
	assert_string_equal(name_in(*state, 3, 3, "with/app"), "aaa");
	assert_string_equal(name_in(*state, 4, 4, "genuine"), "aaa");
	assert_string_equal(name_in(*state, 5, 5, "bare/app"), "?");
}

TEST(over_the_budget_idle_files_are_dropped_and_read_again)
{
	struct replay *replay = *state;
	u64 ip = HERE + genuine()->snapshot.function;

	replay_restart(replay, (struct resolver_options){ .module_budget = 1 });
	replay_shell("cp genuine deleted");
	name_in(replay, 1, 1, "deleted");
	replay_shell("rm deleted");
	resolver_reach(replay->resolver, NS_PER_SEC);
	assert_true(image_bytes(replay) > 0);
	resolver_reach(replay->resolver, 2 * NS_PER_SEC);
	assert_int_equal(image_bytes(replay), 0);
	assert_string_equal(replay_name(replay, 3 * NS_PER_SEC, 1, ip), "aaa");
}

TEST(a_data_address_is_named_by_its_global_or_else_its_mapping)
{
	struct replay *replay = *state;
	struct sample_payload access = { .address = HERE + genuine()->snapshot.global + 24 };
	struct reported_mapping text = code_at(HERE, genuine()->path);

	text.end = HERE + 16 * MAPPING_BYTES;
	replay_map(replay, 1, 1, text);
	replay_map(replay, 1, 1, anonymous_at(0x5000, 0x2000, false));
	replay_sample(replay, (struct raw_sample){ .time = 2, .pid = 1, .access = &access });
	assert_string_equal(buffer_text(&replay->data), "counters");
	assert_int_equal(replay->sample.datum.variable_offset, 24);
	access.address = 0x6000;
	replay_sample(replay, (struct raw_sample){ .time = 3, .pid = 1, .access = &access });
	assert_string_equal(buffer_text(&replay->data), "[anon:0x5000-0x7000]");
}

TEST(kernel_names_are_asked_for_again_when_its_code_changes)
{
	struct replay *replay = *state;

	replay->kernel_name = "old+0x1/0x10 [module]";
	assert_string_equal(replay_name(replay, 1, 1, -4096), "old");
	replay->kernel_name = "new+0x1/0x10 [other]";
	assert_string_equal(replay_name(replay, 2, 1, -4096), "old");
	replay_change(replay, (struct change){ .kind = CHANGE_KERNEL_CODE, .time = 3 });
	assert_string_equal(replay_name(replay, 4, 1, -4096), "new");
	assert_string_equal(buffer_text(&replay->dso), "[other]");
}

/* `how` is > or >>. The file is stamped as written at that second, which becomes the present. */
static void write_map(struct replay *replay, u32 pid, u64 second, const char *how,
		      const char *lines)
{
	replay_shell("printf '%s' %s perf-%u.map && touch -d @%lu perf-%u.map", lines, how, pid,
		     second, pid);
	replay->now = second * NS_PER_SEC;
}

static const char *jit_name(struct replay *replay, u64 ms, u32 pid, u64 ip)
{
	replay_map(replay, 1, pid, anonymous_at(0x1000, 0x10000000, true));
	return replay_name(replay, ms * NS_PER_MS, pid, ip);
}

TEST(after_a_stall_replaced_jit_code_lends_no_name_to_earlier_samples)
{
	write_map(*state, 1, 1, ">", "1000 40 old\\n2000 40 stays\\n4000 40 wide\\n");
	assert_string_equal(jit_name(*state, 1000, 1, 0x1010), "old");
	write_map(*state, 1, 5, ">>",
		  "1000 40 new\\n3000 40 fresh\\n4000 10 left\\n4010 10 right\\n");
	assert_string_equal(jit_name(*state, 2000, 1, 0x1010), "?");
	assert_string_equal(jit_name(*state, 2001, 1, 0x2010), "stays");
	assert_string_equal(jit_name(*state, 2002, 1, 0x3010), "fresh");
	assert_string_equal(jit_name(*state, 2003, 1, 0x4018), "?");
	assert_string_equal(jit_name(*state, 5000, 1, 0x1010), "new");
	assert_string_equal(jit_name(*state, 5001, 1, 0x4018), "right");
	assert_string_equal(jit_name(*state, 5002, 1, 0x4030), "?");
}

TEST(a_rewritten_perf_map_keeps_the_names_that_it_repeats)
{
	write_map(*state, 2, 1, ">", "1000 40 same\\n2000 40 old\\n3000 40 dropped\\n");
	assert_string_equal(jit_name(*state, 1000, 2, 0x3010), "dropped");
	write_map(*state, 2, 5, ">", "2000 40 new\\n1000 40 same\\n");
	assert_string_equal(jit_name(*state, 2000, 2, 0x1010), "same");
	assert_string_equal(jit_name(*state, 2001, 2, 0x2010), "?");
	assert_string_equal(jit_name(*state, 5000, 2, 0x2010), "new");
	assert_string_equal(jit_name(*state, 5001, 2, 0x3010), "?");
}

static void write_lines(u32 pid, u32 count, u32 addresses)
{
	replay_shell(
		"seq 0 %u | awk '{ printf \"%%x 40 f%%d\\n\", 4096 + $1 %% %u * 64, $1 }' > perf-%u.map",
		count - 1, addresses, pid);
}

TEST(perf_maps_share_a_budget_and_the_largest_gives_way)
{
	struct replay *replay = *state;

	replay_restart(replay, (struct resolver_options){ .jit_budget = MIB });
	write_lines(3, 8000, 8000);
	write_lines(4, 50000, 4000);
	assert_string_equal(jit_name(replay, 1, 3, 0x1000), "f0");
	assert_string_equal(jit_name(replay, 2, 4, 0x1000), "f48000");
	assert_string_equal(jit_name(replay, 3, 3, 0x1000), "?");
	assert_in_range(resolver_totals(replay->resolver).jit_bytes, 1, MIB / 2);
}

int naming_tests(void)
{
	const struct CMUnitTest tests[] = {
		REPLAY_TEST(a_hundred_copies_share_one_image_and_keep_their_paths),
		REPLAY_TEST(a_faked_build_id_gives_no_other_file_its_names),
		REPLAY_TEST(a_copy_that_is_cut_short_takes_no_names_from_a_whole_one),
		REPLAY_TEST(stripped_copies_have_the_names_of_their_own_debug_files),
		REPLAY_TEST(over_the_budget_idle_files_are_dropped_and_read_again),
		REPLAY_TEST(a_data_address_is_named_by_its_global_or_else_its_mapping),
		REPLAY_TEST(kernel_names_are_asked_for_again_when_its_code_changes),
		REPLAY_TEST(after_a_stall_replaced_jit_code_lends_no_name_to_earlier_samples),
		REPLAY_TEST(a_rewritten_perf_map_keeps_the_names_that_it_repeats),
		REPLAY_TEST(perf_maps_share_a_budget_and_the_largest_gives_way),
	};

	return cmocka_run_group_tests_name("naming", tests, replay_group_setup,
					   replay_group_teardown);
}
