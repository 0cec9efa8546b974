/* Work whose timing can fool a profiler: short sleeps, fixed cycles and moves between cgroups. */
#include <fcntl.h>
#include <sys/resource.h>

#include "workload.h"

static double setting(const char *name)
{
	return strtod(getenv(name) ?: "0", NULL);
}

static inline __attribute__((always_inline)) void spin_until(double end)
{
	while (seconds(CLOCK_MONOTONIC) < end) {
		for (int i = 0; i < 300; i++)
			__asm__ volatile("");
	}
}

/* Sleeps for $SLEEP seconds and works for $WORK, in turn. */
static void naps(double duration)
{
	double sleep = setting("SLEEP"), work = setting("WORK");

	ready();

	struct stopwatch began = start_stopwatch();

	while (seconds(CLOCK_MONOTONIC) < began.wall + duration) {
		usleep((useconds_t)(sleep * 1e6));
		spin_until(seconds(CLOCK_MONOTONIC) + work);
	}
	say("{\"cpu\":%f}", thread_seconds() - began.cpu);
	wait_for_line();
}

KEEP static void first_half(double end)
{
	spin_until(end);
}

KEEP static void second_half(double end)
{
	spin_until(end);
}

/* Each millisecond of the clock has two halves. */
static void halves(double duration)
{
	ready();
	for (double end = seconds(CLOCK_MONOTONIC) + duration, now;
	     (now = seconds(CLOCK_MONOTONIC)) < end;) {
		long half = (long)(now * 2000);

		(half % 2 ? second_half : first_half)((double)(half + 1) / 2000);
	}
}

/* Works for a quarter of each millisecond of the clock. */
static void beats(double duration)
{
	ready();
	for (double end = seconds(CLOCK_MONOTONIC) + duration, now;
	     (now = seconds(CLOCK_MONOTONIC)) < end;) {
		long next = (long)(now * 1000) + 1;

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ next / 1000, next % 1000 * 1000000 }, NULL);
		spin_until(((double)next + 0.25) / 1000);
	}
}

KEEP static void map_and_unmap(double duration)
{
	ready();

	double began = thread_seconds();

	while (thread_seconds() < began + duration) {
		for (int i = 0; i < 100; i++)
			munmap(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
			       PAGE);
	}
	say("{\"cpu\":%f}", thread_seconds() - began);
}

static long own_faults(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

static void fault(char *memory, long count)
{
	for (long i = 0; i < count; i++) {
		((volatile char *)memory)[i % 100 * PAGE] = 1;
		if (i % 100 == 99)
			madvise(memory, 100 * PAGE, MADV_DONTNEED);
	}
}

/* Each line of input asks for `count` more faults. After the first round there are no others. */
static void faults(double count)
{
	char *memory = map_pages(100);

	ready();
	do {
		long before = own_faults();

		fault(memory, (long)count);
		say("{\"faults\":%ld}", own_faults() - before);
	} while (wait_for_line());
}

static void join(const char *variable)
{
	int fd = open(getenv(variable) ?: "", O_WRONLY);

	if (write(fd, "0", 1) != 1)
		abort();
	close(fd);
}

/* Faults before, during and after a stay in the cgroup whose cgroup.procs is $INSIDE. */
static void visit(double count)
{
	char *memory = map_pages(100);

	join("OUTSIDE");
	fault(memory, 100);
	ready();
	fault(memory, 3000);
	join("INSIDE");
	fault(memory, (long)count);
	join("OUTSIDE");
	fault(memory, 3000);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "naps", naps },
		{ "halves", halves },
		{ "map-and-unmap", map_and_unmap },
		{ "faults", faults },
		{ "visit", visit },
		{ "beats", beats },
		{},
	};

	return run_mode(modes, argc, argv);
}
