/* Stacks that are hard to unwind. */
#include <fcntl.h>
#include <signal.h>
#include <ucontext.h>

#include "workload.h"

#define DURATION 0.3

KEEP static void hot(double duration)
{
	burn(duration);
}

KEEP static int compare(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

KEEP static void sort(double duration)
{
	static int numbers[20000];

	for (double end = thread_seconds() + duration; thread_seconds() < end;) {
		for (unsigned int i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++)
			numbers[i] = (int)(i * 2654435761U >> 8);
		qsort(numbers, sizeof(numbers) / sizeof(numbers[0]), sizeof(numbers[0]), compare);
	}
}

KEEP static void read_zeros(double duration)
{
	static char zeros[16 * PAGE];
	int fd = open("/dev/zero", O_RDONLY);

	for (double end = thread_seconds() + duration;
	     thread_seconds() < end && read(fd, zeros, sizeof(zeros)) > 0;)
		;
}

KEEP static void read_clock(double duration)
{
	for (double end = seconds(CLOCK_MONOTONIC) + duration; seconds(CLOCK_MONOTONIC) < end;)
		;
}

KEEP static void call_through_plt(double duration)
{
	for (double end = thread_seconds() + duration; thread_seconds() < end;) {
		for (int i = 0; i < 100000; i++)
			sched_getcpu();
	}
}

KEEP static void recurse(double depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		hot(DURATION);
	NO_TAIL_CALL();
}

/* Most of each buffer is never touched, which leaves holes in the stack. */
KEEP static void fat(double depth)
{
	char buffer[32 * 1024];

	__asm__ volatile("" : : "r"(buffer) : "memory");
	if (depth > 1)
		fat(depth - 1);
	else
		hot(DURATION);
	NO_TAIL_CALL();
}

static void *fat_thread(void *depth)
{
	fat(*(double *)depth);
	NO_TAIL_CALL();
	return NULL;
}

static void fat_in_thread(double depth)
{
	pthread_join(start(fat_thread, &depth), NULL);
}

static void right(unsigned int bits, int depth);

KEEP static void left(unsigned int bits, int depth)
{
	if (depth)
		(bits & 1 ? left : right)(bits >> 1, depth - 1);
	else
		hot(1e-6);
	NO_TAIL_CALL();
}

KEEP static void right(unsigned int bits, int depth)
{
	left(bits, depth);
	NO_TAIL_CALL();
}

KEEP static void forked_paths(double duration)
{
	for (double end = thread_seconds() + duration; thread_seconds() < end;)
		left(random(), 16);
}

KEEP static void handler(int signal __attribute__((unused)))
{
	hot(DURATION);
	NO_TAIL_CALL();
}

KEEP static void signalled(double on_other_stack)
{
	struct sigaction action = { .sa_handler = handler,
				    .sa_flags = on_other_stack ? SA_ONSTACK : 0 };

	sigaltstack(&(stack_t){ .ss_sp = map_pages(16), .ss_size = 16 * PAGE }, NULL);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

KEEP static void fiber_body(void)
{
	hot(DURATION);
	NO_TAIL_CALL();
}

static void fiber(double unused __attribute__((unused)))
{
	static ucontext_t caller, context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = map_pages(16), .ss_size = 16 * PAGE };
	context.uc_link = &caller;
	makecontext(&context, fiber_body, 0);
	swapcontext(&caller, &context);
}

/* A variable-sized, over-aligned frame, whose unwind rules need DWARF expressions. */
KEEP static void realigned(double size)
{
	char variable[(int)size], aligned[64] __attribute__((aligned(64)));

	__asm__ volatile("" : : "r"(variable), "r"(aligned) : "memory");
	hot(DURATION);
	NO_TAIL_CALL();
}

/* Its unwind table says "undefined" of register number 2^30, as a corrupt one might. */
KEEP static void bad_table(double duration)
{
	__asm__ volatile(".cfi_escape 0x07, 0x80, 0x80, 0x80, 0x80, 0x04");
	burn(duration);
}

KEEP static void layer(int depth, double rounds)
{
	char locals[368];

	__asm__ volatile("" : : "r"(locals) : "memory");
	if (depth)
		layer(depth - 1, rounds);
	for (long i = 0; !depth && i < (long)rounds; i++)
		__asm__ volatile("");
	NO_TAIL_CALL();
}

/* A fixed amount of work under 45 frames and 17 KB of stack, for the benchmarks. */
static void timed(double rounds)
{
	struct stopwatch began = start_stopwatch();

	do
		layer(39, rounds);
	while (another_round(&began));
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "sort", sort },
		{ "read", read_zeros },
		{ "clock", read_clock },
		{ "plt", call_through_plt },
		{ "recurse", recurse },
		{ "fat", fat },
		{ "fat-thread", fat_in_thread },
		{ "paths", forked_paths },
		{ "signal", signalled },
		{ "fiber", fiber },
		{ "realigned", realigned },
		{ "timed", timed },
		{ "bad-table", bad_table },
		{},
	};

	ready();
	return run_mode(modes, argc, argv);
}
