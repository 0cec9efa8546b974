#include <linux/perf_event.h>

#include "memory/source.h"
#include "memory/timer.h"
#include "unit.h"

#define LOAD PERF_MEM_S(OP, LOAD)
#define HIT_IN(level) (PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, level))

static struct memory_access decode(u64 data_source, u64 latency)
{
	return source_decode(
		MEMORY_SOURCE_PEBS,
		&(struct sample_payload){ .data_source = data_source, .latency = latency });
}

TEST(hardware_data_sources)
{
	struct memory_access access =
		decode(LOAD | HIT_IN(L3) | PERF_MEM_S(LVLNUM, L3) | PERF_MEM_S(SNOOP, HITM) |
			       PERF_MEM_S(TLB, MISS) | PERF_MEM_S(LOCK, LOCKED),
		       (u64)7 << 32 | 312);

	assert_true(access.op == MEMORY_OP_LOAD && access.latency == 312 && access.locked);
	assert_true(streq(access.level, "L3") && streq(access.snoop, "hitm") &&
		    streq(access.tlb, "miss"));
	assert_string_equal(decode(LOAD | HIT_IN(LFB), 1).level, "fill buffer");
	assert_string_equal(decode(LOAD | HIT_IN(REM_RAM1), 1).level, "remote RAM");
	assert_string_equal(
		decode(LOAD | PERF_MEM_S(LVLNUM, RAM) | PERF_MEM_S(REMOTE, REMOTE), 1).level,
		"remote RAM");

	access = decode(PERF_MEM_S(OP, STORE) | PERF_MEM_S(LVL, MISS) | PERF_MEM_S(LVL, L1), 99);
	assert_true(access.op == MEMORY_OP_STORE && streq(access.level, "L1 miss") &&
		    !access.latency);
	access = decode(PERF_MEM_S(OP, NA) | PERF_MEM_S(LVL, NA) | PERF_MEM_S(LVLNUM, NA) |
				PERF_MEM_S(SNOOP, NA) | PERF_MEM_S(TLB, NA),
			0);
	assert_false(access.op || access.level || access.snoop || access.tlb);
	access = source_decode(MEMORY_SOURCE_IBS,
			       &(struct sample_payload){ .data_source = LOAD,
							 .latency = 200,
							 .ibs_data3 = 1 << 7 | 1 });
	assert_true(streq(access.level, "L1 miss") && streq(access.tlb, "hit") &&
		    access.latency == 200);
}

#ifdef __x86_64__

enum {
	AX,
	CX,
	DX,
	BX,
	SP,
	BP,
	SI,
	DI,
	FLAGS = 16
};

#define START 0x400
#define BIAS 0x10000000
#define THREAD_POINTER 0x7000
#define ZERO_FLAG 0x40

/* Assembles a function, in which the label `9:` is where the interrupt came. */
#define FUNCTION(text)                                                                                 \
	({                                                                                             \
		struct snippet snippet;                                                                \
		__asm__(".pushsection .rodata\n7:\n" text                                              \
			"\nret\n8:\n.popsection\nlea 7b(%%rip),%0\nlea 9b(%%rip),%1\nlea 8b(%%rip),%2" \
			: "=r"(snippet.start), "=r"(snippet.sampled), "=r"(snippet.end));              \
		snippet;                                                                               \
	})

struct snippet {
	const u8 *start, *sampled, *end;
};

static bool fetch(void *start, u64 address, void *buffer, size_t size)
{
	return memcpy(buffer, (const u8 *)start + address - START, size);
}

static enum timer_verdict judge(struct snippet code, enum memory_op op, struct recipe_inputs inputs,
				struct timer_access *access)
{
	AUTO_FREE struct outline *outline =
		outline_create(&(struct function_code){ code.start, START, code.end - code.start });
	AUTO_FREE struct paths *paths = paths_create(outline, START + (code.sampled - code.start),
						     fetch, (void *)code.start);

	inputs.load_bias = BIAS;
	inputs.thread_pointer = THREAD_POINTER;
	return timer_judge(paths, &inputs, op, access);
}

/* Returns the address, 0 if it is lost, or the negated verdict. */
static s64 recover(struct snippet code, enum memory_op op, struct recipe_inputs inputs)
{
	struct timer_access access;
	enum timer_verdict verdict = judge(code, op, inputs, &access);

	return verdict == TIMER_ACCESS ? (s64)access.address : -(s64)verdict;
}

static u64 foresee(struct snippet code, struct recipe_inputs inputs)
{
	struct timer_access access;

	assert_int_equal(judge(code, MEMORY_OP_LOAD, inputs, &access), TIMER_ACCESS);
	assert_int_equal(access.address, 0);
	return access.next_address;
}

#define LOADED_NEXT(text, ...) foresee(FUNCTION(text), (struct recipe_inputs){ { __VA_ARGS__ } })
#define LOADED(text, ...) \
	recover(FUNCTION(text), MEMORY_OP_LOAD, (struct recipe_inputs){ { __VA_ARGS__ } })
#define STORED(text, ...) \
	recover(FUNCTION(text), MEMORY_OP_STORE, (struct recipe_inputs){ { __VA_ARGS__ } })

TEST(operands_whose_registers_survive)
{
	assert_int_equal(LOADED("mov 8(%%rsi,%%rdx,4),%%eax; 9:", [SI] = 0x1000, [DX] = 3), 0x1014);
	assert_int_equal(LOADED("mov 0x20(%%rip),%%rax; 9:"), BIAS + START + 7 + 0x20);
	assert_int_equal(LOADED("mov %%fs:-16,%%rax; 9:"), THREAD_POINTER - 16);
	assert_int_equal(LOADED("vmovdqu 32(%%rdi),%%ymm1; 9:", [DI] = 0x1000), 0x1020);
	assert_int_equal(LOADED("lock xadd %%eax,(%%rdi); 9:", [DI] = 0x1000), 0x1000);
	assert_int_equal(STORED("lock xadd %%eax,(%%rdi); 9:", [DI] = 0x1000), 0x1000);
	assert_int_equal(STORED("push %%rbx; 9:", [SP] = 0x1000), 0x1000);
	assert_int_equal(LOADED("pop %%rbx; 9:", [SP] = 0x1008), 0x1000);
	assert_int_equal(
		LOADED("cmp %%rax,(%%rsi); jne 1f; 9: nop; 1:", [SI] = 0x1000, [FLAGS] = ZERO_FLAG),
		0x1000);
}

TEST(string_moves)
{
	assert_int_equal(LOADED("nop; 9: rep movsb", [SI] = 0x1000, [DI] = 0x2000, [CX] = 5),
			 0x1000);
	assert_int_equal(STORED("nop; 9: rep movsb", [SI] = 0x1000, [DI] = 0x2000, [CX] = 5),
			 0x2000);
	assert_int_equal(STORED("rep stosq; 9:", [DI] = 0x2000), 0x1ff8);
}

TEST(addresses_that_are_computed_again)
{
	assert_int_equal(
		LOADED("mov %%rdx,%%rax; shr $20,%%rax; and $0xff,%%eax; mov (%%rsi,%%rax,8),%%rax; 9:",
		       [SI] = 0x1000, [DX] = 0x12345678, [AX] = 99),
		0x1000 + 0x23 * 8);
	/* The index has moved on since, and is worked back. */
	assert_int_equal(LOADED("movslq %%ecx,%%rax; add $7,%%ecx; mov (%%rsi,%%rax,4),%%eax; 9:",
				[SI] = 0x1000, [CX] = 5),
			 0x1000 - 8);
	assert_int_equal(
		LOADED("mov %%rbx,%%rax; xor %%edx,%%edx; div %%rcx; mov (%%rsi,%%rdx,8),%%rdx; 9:",
		       [SI] = 0x1000, [BX] = 23, [CX] = 10, [AX] = 2),
		0x1018);
	assert_int_equal(
		LOADED("mov %%rsi,%%rax; test $3,%%bl; cmove %%rdi,%%rax; add $8,%%rax; mov (%%rax),%%rax; 9:",
		       [SI] = 0x1000, [DI] = 0x2000, [BX] = 4),
		0x2008);
}

TEST(the_path_that_was_taken_is_told_by_its_branch)
{
#define TWO_WAYS \
	"mov %%rsi,%%rax; test $15,%%bl; jne 1f; mov %%rdi,%%rax; 1: add $8,%%rax; mov (%%rax),%%rax; 9:"
	assert_int_equal(LOADED(TWO_WAYS, [SI] = 0x1000, [DI] = 0x2000, [BX] = 1), 0x1008);
	assert_int_equal(LOADED(TWO_WAYS, [SI] = 0x1000, [DI] = 0x2000, [BX] = 16), 0x2008);
}

TEST(a_pointer_that_is_still_in_memory)
{
	const struct recipe_inputs inputs = { { [BX] = 0x1000 },
					      .peeks = (const struct peek[MAX_PEEKS]){
						      { 0x2000, 7 }, { 0x1008, 0x5000 } } };

	assert_int_equal(recover(FUNCTION("mov 8(%%rbx),%%rax; mov 4(%%rax),%%eax; 9:"),
				 MEMORY_OP_LOAD, inputs),
			 0x5004);
	assert_int_equal(
		recover(FUNCTION("mov 8(%%rbx),%%rax; mov %%rcx,(%%rdx); mov 4(%%rax),%%eax; 9:"),
			MEMORY_OP_LOAD, inputs),
		0);
}

#define CHASE(rest) "1: mov 8(%%rsi),%%rsi; 9:" rest " 1b"

TEST(the_next_run_is_foreseen_only_if_it_is_certain)
{
	assert_int_equal(LOADED_NEXT(CHASE("test %%rsi,%%rsi; jne"), [SI] = 0x1000), 0x1008);
	assert_int_equal(LOADED_NEXT(CHASE("test %%rsi,%%rsi; jne"), [SI] = 0), 0);
	assert_int_equal(LOADED_NEXT(CHASE("and $-2,%%rsi; je 2f; jmp") "; 2:", [SI] = 0x1001),
			 0x1008);
	assert_int_equal(LOADED_NEXT(CHASE("dec %%ecx; jne"), [SI] = 0x1000, [CX] = 2), 0x1008);
	assert_int_equal(LOADED_NEXT(CHASE("dec %%ecx; jne"), [SI] = 0x1000, [CX] = 1), 0);
	assert_int_equal(LOADED_NEXT(CHASE("add $-1,%%rcx; jns"), [SI] = 0x1000, [CX] = 0), 0);
	assert_int_equal(LOADED_NEXT(CHASE("add $-1,%%rcx; jnc"), [SI] = 0x1000, [CX] = 5), 0);
	assert_int_equal(LOADED_NEXT(CHASE("cmp %%rax,(%%rsi); jne"), [SI] = 0x1000), 0);
	assert_int_equal(LOADED_NEXT(CHASE("mov (%%rsi),%%rsi; jmp"), [SI] = 0x1000), 0);
	assert_int_equal(LOADED_NEXT(CHASE("call *%%rax; jmp"), [SI] = 0x1000), 0);
	assert_int_equal(LOADED_NEXT(CHASE("rep movsb; jmp"), [SI] = 0x1000), 0);
	assert_int_equal(LOADED_NEXT(CHASE("loop"), [SI] = 0x1000, [CX] = 1), 0);
}

/* Serves a table at 0x9000 whose one entry, `context`, has the size that is asked for. */
static bool read_one_entry(void *context, u64 address, void *buffer, size_t size)
{
	return address == 0x9000 && memcpy(buffer, context, size);
}

static u32 paths_into_case(struct snippet code, u64 entry)
{
	const struct function_code function = { .bytes = code.start,
						.start = START,
						.size = code.end - code.start,
						.read_table = read_one_entry,
						.context = &entry };
	AUTO_FREE struct outline *outline = outline_create(&function);
	AUTO_FREE struct paths *paths = paths_create(outline, START + (code.sampled - code.start),
						     fetch, (void *)code.start);

	return paths->count;
}

TEST(the_load_before_a_case_is_not_blamed_for_the_jump_there)
{
	struct snippet code =
		FUNCTION("mov 0x9000(,%%rax,8),%%rax; jmp *%%rax; mov (%%rsi),%%rdx; 9: ret");
	u64 address = START + (code.sampled - code.start);

	assert_int_equal(paths_into_case(code, 0), 1);
	assert_int_equal(paths_into_case(code, address), 0);
	assert_int_equal(paths_into_case(code, (u32)(address - 0x9000)), 0);
}

TEST(nothing_is_invented)
{
	assert_int_equal(LOADED("1: mov (%%rsi),%%rsi; 9: jmp 1b", [SI] = 0x1000), 0);
	assert_int_equal(LOADED("popcnt %%rbx,%%rax; mov (%%rsi,%%rax),%%rax; 9:", [SI] = 0x1000),
			 0);
	assert_int_equal(LOADED("vpgatherdd %%ymm2,(%%rsi,%%ymm1,4),%%ymm0; 9:", [SI] = 0x1000), 0);
	assert_int_equal(LOADED("lea 8(%%rsi),%%rax; 9:", [AX] = 8), -TIMER_NO_ACCESS);
	assert_int_equal(LOADED("prefetcht0 (%%rsi); 9:"), -TIMER_NO_ACCESS);
	assert_int_equal(LOADED("mov %%rax,(%%rsi); 9:"), -TIMER_NO_ACCESS);
	assert_int_equal(LOADED("call *8(%%rax); 9:"), -TIMER_UNCERTAIN);
	assert_int_equal(LOADED("jrcxz 9f; mov (%%rsi),%%rax; 9:", [SI] = 0x1000),
			 -TIMER_UNCERTAIN);
}

#endif

int memory_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hardware_data_sources),
#ifdef __x86_64__
		cmocka_unit_test(operands_whose_registers_survive),
		cmocka_unit_test(string_moves),
		cmocka_unit_test(addresses_that_are_computed_again),
		cmocka_unit_test(the_path_that_was_taken_is_told_by_its_branch),
		cmocka_unit_test(a_pointer_that_is_still_in_memory),
		cmocka_unit_test(the_next_run_is_foreseen_only_if_it_is_certain),
		cmocka_unit_test(the_load_before_a_case_is_not_blamed_for_the_jump_there),
		cmocka_unit_test(nothing_is_invented),
#endif
	};

	return cmocka_run_group_tests_name("memory", tests, NULL, NULL);
}
