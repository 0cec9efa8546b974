/* Stacks that a real program wrote out, unwound again; and unwind tables, sound and hostile. */
#include <dlfcn.h>
#include <dwarf.h>
#include <fcntl.h>

#include "replay.h"
#include "unwind/row.h"

#define WORD_LINK 30

struct taken {
	u64 registers[REGISTER_WORDS];
	struct raw_stack stack;
};

static void take(struct replay *replay, const struct subject *subject, struct taken *taken)
{
	const struct snapshot *snapshot = &subject->snapshot;

	*taken = (struct taken){
		.registers = { [WORD_IP] = snapshot->ip,
			       [WORD_SP] = snapshot->sp,
			       [WORD_FP] = snapshot->fp },
		.stack = { .user = USER_STACK_WHOLE,
			   .registers = taken->registers,
			   .bytes = subject->stack,
			   .base = snapshot->base,
			   .size = snapshot->top - snapshot->base,
			   .top = snapshot->top },
	};
#ifdef __aarch64__
	taken->registers[WORD_LINK] = snapshot->link;
#endif
	replay_restart(replay, (struct resolver_options){ .stack_mode = STACKS_COPY });
	replay_map_subject(replay, 1, subject);
}

/* Returns the frames. */
static const char *unwind(struct replay *replay, const struct taken *taken, enum stack_end expected)
{
	replay_sample(replay, (struct raw_sample){ .time = 1,
						   .pid = 1,
						   .ip = taken->registers[WORD_IP],
						   .stack = &taken->stack });
	assert_int_equal(replay->sample.stack_end, expected);
	return buffer_text(&replay->frames);
}

static void assert_whole(const char *frames, const char *innermost)
{
	if (!after_prefix(frames, innermost) || !has_suffix(frames, " _start"))
		fail_msg("'%s' does not go from '%s' to _start", frames, innermost);
}

static const struct subject *plain(void)
{
	return subject_build("plain", "", "");
}

TEST(eh_frame_leads_to_the_root)
{
	struct taken taken;

	take(*state, plain(), &taken);
	assert_whole(unwind(*state, &taken, STACK_ROOT), "leaf inner outer main ");
}

TEST(so_does_a_compressed_debug_frame)
{
	struct taken taken;

	take(*state,
	     subject_build("debug", "-fno-asynchronous-unwind-tables -fno-unwind-tables -gz", ""),
	     &taken);
	assert_whole(unwind(*state, &taken, STACK_ROOT), "leaf inner outer main ");
}

TEST(so_does_a_file_without_section_headers)
{
	const struct subject *subject = subject_build("headless", "", "");
	AUTO_CLOSE int fd = open(subject->path, O_WRONLY | O_CLOEXEC);
	struct taken taken;
	const u64 zero = 0;

	assert_int_equal(pwrite(fd, &zero, 8, offsetof(Elf64_Ehdr, e_shoff)), 8);
	assert_int_equal(pwrite(fd, &zero, 4, offsetof(Elf64_Ehdr, e_shnum)), 4);
	take(*state, subject, &taken);
	assert_non_null(strstr(unwind(*state, &taken, STACK_ROOT), "__libc_start_main"));
}

TEST(a_signal_frame_leads_to_what_it_interrupted)
{
	struct taken taken;

#ifdef __aarch64__
	print_message("the trampoline is in the vDSO, which this host lacks\n");
	skip();
#endif
	take(*state, subject_build("signalled", "", "signal"), &taken);

	const char *frames = unwind(*state, &taken, STACK_ROOT);

	assert_whole(frames, "leaf inner ");
	assert_non_null(strstr(frames, " outer main "));
}

TEST(inlined_frames_come_with_lines_and_do_not_count_towards_the_limit)
{
	struct taken taken;

	take(*state, plain(), &taken);
	replay_restart(*state, (struct resolver_options){
				       .stack_mode = STACKS_COPY, .lines = true, .max_frames = 2 });
	assert_string_equal(unwind(*state, &taken, STACK_TRUNCATED), "inlined(inlined) leaf inner");
}

TEST(a_copy_from_the_stack_pointer_with_no_top_is_whole_unless_cut)
{
	struct taken taken;

	take(*state, plain(), &taken);

	u64 below = taken.registers[WORD_SP] - taken.stack.base;

	taken.stack.user = USER_STACK_PARTIAL;
	taken.stack.top = 0;
	taken.stack.bytes += below;
	taken.stack.base += below;
	taken.stack.size -= below;
	assert_whole(unwind(*state, &taken, STACK_ROOT), "leaf inner outer main ");
	taken.stack.size = 512;
	assert_non_null(after_prefix(unwind(*state, &taken, STACK_TRUNCATED), "leaf inner"));
	assert_null(strstr(buffer_text(&((struct replay *)*state)->frames), "main"));
}

TEST(a_lent_stack_that_was_taken_back_is_unwound_from_its_copy)
{
	struct taken taken;
	u64 is_good = false;

	take(*state, plain(), &taken);

	AUTO_FREE u8 *overwritten = xcalloc(1, taken.stack.size);

	taken.stack.loan = (struct stack_loan){ .is_good = &is_good, .copy = taken.stack.bytes };
	taken.stack.bytes = overwritten;
	assert_whole(unwind(*state, &taken, STACK_ROOT), "leaf inner outer main ");
}

TEST(a_popped_register_need_not_be_in_the_copy)
{
	const struct saved_register saved[] = { { .number = REGISTER_FP, .offset = -16 },
						{ .number = REGISTER_RETURN, .offset = -8 } };
	AUTO_FREE struct rule *rule = rule_simple(REGISTER_SP, 8, saved, ARRAY_SIZE(saved));
	const u64 caller = 0x1234;
	struct cursor cursor = { .registers = { [REGISTER_SP] = 0x1000, [REGISTER_FP] = 7 },
				 .stack = (const u8 *)&caller,
				 .base = 0x1000,
				 .size = sizeof(caller) };

	assert_true(rule_step(rule, &cursor));
	assert_int_equal(cursor.ip, caller);
	assert_int_equal(cursor.registers[REGISTER_FP], 7);
}

TEST(a_chain_that_does_not_say_is_whole_only_if_it_ends_in_an_outermost_frame)
{
	struct replay *replay = *state;
	struct taken taken;
	u64 returns[16];

	take(replay, plain(), &taken);
	unwind(replay, &taken, STACK_ROOT);
	taken.stack = (struct raw_stack){ .user = USER_STACK_WHOLE,
					  .registers = taken.registers,
					  .is_chain = true,
					  .returns = returns,
					  .end_is_unknown = true };
	for (u32 i = 1; i < MIN(replay->sample.depth, ARRAY_SIZE(returns)); i++)
		returns[taken.stack.return_count++] = replay->sample.stack[i].ip;
	assert_whole(unwind(replay, &taken, STACK_ROOT), "leaf inner outer main ");
	taken.stack.return_count = 2;
	assert_string_equal(unwind(replay, &taken, STACK_BROKEN), "leaf inner outer");
	returns[1] = 1;
	taken.stack.end_is_unknown = false;
	assert_string_equal(unwind(replay, &taken, STACK_BROKEN), "leaf inner");
}

static void assert_row_is_libdws(const struct row *row, Dwarf_Frame *frame)
{
	Dwarf_Op *operations, room[3];
	size_t count;

	assert_int_equal(dwarf_frame_cfa(frame, &operations, &count), 0);
	assert_int_equal(operations->atom != DW_OP_bregx, row->frame_expression.length > 0);
	if (!row->frame_expression.length) {
		assert_int_equal(row->frame_register, operations->number);
		assert_int_equal(row->frame_offset, operations->number2);
	}
	for (int number = 0; number < REGISTER_COUNT; number++) {
		const struct column *column = &row->columns[number];

		if (number == REGISTER_SP)
			continue;
		assert_int_equal(dwarf_frame_register(frame, number, room, &operations, &count), 0);
		assert_int_equal(count > 0, column->how > RECOVER_NOTHING);
		if (column->how == RECOVER_AT_OFFSET)
			assert_int_equal(column->number, count > 1 ? operations[1].number : 0);
	}
}

TEST(the_rows_of_libc_agree_with_libdw)
{
	Dl_info libc;
	struct cfi table = {};

	assert_true(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc));

	AUTO_CLOSE int fd = open(libc.dli_fname, O_RDONLY | O_CLOEXEC);
	Elf *elf = elf_open(fd);
	Dwarf_CFI *reference = dwarf_getcfi_elf(elf);
	size_t rows = 0;

	cfi_load_eh_frame(&table, elf);
	for (u64 address = 0; address < 2 * MIB; address += 13) {
		AUTO_FREE Dwarf_Frame *frame = NULL;
		struct cfi_program program;
		struct row row;
		bool is_known = cfi_find_program(&table, address, &program) &&
				row_at(&program, address, &row);

		assert_int_equal(is_known, !dwarf_cfi_addrframe(reference, address, &frame));
		if (is_known)
			assert_row_is_libdws(&row, frame);
		rows += is_known;
	}
	assert_true(rows > 50000);
	cfi_deinit(&table);
	dwarf_cfi_end(reference);
	elf_end(elf);
}

/* An entry of .debug_frame for the 256 bytes at `start`, whose instructions are `size` of `fill`.
 */
static void add_fde(struct buffer *bytes, u64 start, u32 size, u8 fill)
{
	const u32 header[] = { 20 + size, 0, start, 0, 256, 0 };

	buffer_add(bytes, header, sizeof(header));
	memset(buffer_reserve(bytes, size), fill, size);
	bytes->length += size;
}

TEST(a_hostile_table_is_refused_and_a_costly_one_only_for_a_while)
{
	static const u8 identity[EI_NIDENT] = { [EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB };
	static const u8 cie[] = { 12,  0, 0, 0, 255,  255, 255,
				  255, 1, 0, 1, 0x78, 16,  DW_CFA_def_cfa,
				  7,   8 };
	struct buffer bytes = {};
	struct cfi_program program;
	struct row row;
	int lookups = 0;

	buffer_add(&bytes, cie, sizeof(cie));
	add_fde(&bytes, 0x1000, 8, DW_CFA_nop);
	add_fde(&bytes, 0x2000, 64, DW_CFA_remember_state);
	add_fde(&bytes, 0x3000, MIB, DW_CFA_nop);

	struct cfi table = { .data = &(Elf_Data){ .d_buf = bytes.data, .d_size = bytes.length },
			     .identity = identity };

	assert_true(cfi_find_program(&table, 0x2000, &program));
	assert_false(row_at(&program, 0x2000, &row));
	while (lookups < 1000 && cfi_find_program(&table, 0x3000, &program))
		lookups++;
	assert_in_range(lookups, 10, 100);
	for (int i = 0; i < 1000; i++)
		assert_true(cfi_find_program(&table, 0x1000, &program) &&
			    row_at(&program, 0x1000, &row));
	assert_true(cfi_find_program(&table, 0x3000, &program));
	cfi_deinit(&table);
	free(bytes.data);
}

int unwind_tests(void)
{
	const struct CMUnitTest tests[] = {
		REPLAY_TEST(eh_frame_leads_to_the_root),
		REPLAY_TEST(so_does_a_compressed_debug_frame),
		REPLAY_TEST(so_does_a_file_without_section_headers),
		REPLAY_TEST(a_signal_frame_leads_to_what_it_interrupted),
		REPLAY_TEST(inlined_frames_come_with_lines_and_do_not_count_towards_the_limit),
		REPLAY_TEST(a_copy_from_the_stack_pointer_with_no_top_is_whole_unless_cut),
		REPLAY_TEST(a_lent_stack_that_was_taken_back_is_unwound_from_its_copy),
		REPLAY_TEST(a_popped_register_need_not_be_in_the_copy),
		REPLAY_TEST(
			a_chain_that_does_not_say_is_whole_only_if_it_ends_in_an_outermost_frame),
		REPLAY_TEST(the_rows_of_libc_agree_with_libdw),
		REPLAY_TEST(a_hostile_table_is_refused_and_a_costly_one_only_for_a_while),
	};

	return cmocka_run_group_tests_name("unwinding", tests, replay_group_setup,
					   replay_group_teardown);
}
