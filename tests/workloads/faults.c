/* Page faults at known addresses. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "workload.h"

#define BATCH 10000L

static char zeroed_table[64 * PAGE] __attribute__((aligned(PAGE)));

static inline __attribute__((always_inline)) void touch(volatile char *memory, long pages)
{
	for (long i = 0; i < pages; i++)
		memory[i * PAGE + 8] = 1;
}

KEEP static void pages(double count)
{
	char *memory = map_pages((long)count);

	say("{\"pid\":%d,\"start\":%lu}", getpid(), (uintptr_t)memory);
	wait_for_line();
	touch(memory, (long)count);
}

static inline __attribute__((always_inline)) void fault_in_batches(char *memory, long count)
{
	for (; count > 0; count -= BATCH) {
		touch(memory, count < BATCH ? count : BATCH);
		madvise(memory, BATCH * PAGE, MADV_DONTNEED);
	}
}

static void flood(double count)
{
	char *memory = map_pages(BATCH);

	ready();

	double began = seconds(CLOCK_MONOTONIC);

	fault_in_batches(memory, (long)count);
	say("{\"seconds\":%f,\"count\":%.0f}", seconds(CLOCK_MONOTONIC) - began, count);
}

KEEP static void burst(char *memory)
{
	fault_in_batches(memory, 90000);
}

KEEP static void trickle(char *memory)
{
	for (int i = 0; i < 100; i++) {
		touch(memory + i * 100L * PAGE, 100);
		burn(0.003);
	}
}

static void nine_to_one(double unused __attribute__((unused)))
{
	char *memory = map_pages(BATCH);

	ready();
	burst(memory);
	trickle(memory);
}

static void show(const char *what, char *address)
{
	*(volatile char *)address = 1;
	say("{\"what\":\"%s\",\"address\":%lu,\"tid\":%d}", what, (uintptr_t)address, gettid());
}

KEEP static void *deep_in_stack(void *what)
{
	char room[64 * PAGE];

	show(what, room + 8 * PAGE);
	return NULL;
}

static void regions(double unused __attribute__((unused)))
{
	int fd = open("mapped-file", O_RDWR | O_CREAT, 0600);

	/* In a huge page, an address may be there before it is touched. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	ready();
	show("global", zeroed_table + 32 * PAGE + 16);
	show("heap", (char *)sbrk(64 * PAGE) + 32 * PAGE);
	deep_in_stack("main stack");
	pthread_join(start(deep_in_stack, "thread stack"), NULL);
	show("shared", mmap(NULL, 3 * PAGE, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));

	char *reused = map_pages(8), *elsewhere = map_pages(4);

	show("anonymous", reused);
	munmap(reused, 8 * PAGE);
	if (ftruncate(fd, 8 * PAGE))
		abort();
	show("file",
	     (char *)mmap(reused, 8 * PAGE, PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) + PAGE);
	munmap(reused, 8 * PAGE);
	show("moved",
	     (char *)mremap(elsewhere, 4 * PAGE, 6 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, reused) +
		     2 * PAGE);
	munmap(reused + 4 * PAGE, 2 * PAGE);
	show("trimmed", reused + 3 * PAGE);
}

/* Pages bound to each of two NUMA nodes. */
static void nodes(double count)
{
	const int bind_policy = 2;

	ready();
	for (unsigned long node = 0; node < 2; node++) {
		char *memory = map_pages((long)count);
		unsigned long mask = 1UL << node;

		if (syscall(SYS_mbind, memory, (long)count * PAGE, bind_policy, &mask, 64, 0))
			abort();
		touch(memory, (long)count);
		say("{\"node\":%lu,\"start\":%lu}", node, (uintptr_t)memory);
	}
	sleep(2);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "pages", pages },	{ "flood", flood }, { "nine-to-one", nine_to_one },
		{ "regions", regions }, { "nodes", nodes }, {}
	};

	return run_mode(modes, argc, argv);
}
