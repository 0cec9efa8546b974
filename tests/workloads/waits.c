/* Waits whose state, lock and waker are known. */
#include <fcntl.h>
#include <semaphore.h>

#include "workload.h"

#define HOLD_SECONDS 0.004

struct {
	long entries[19];
	pthread_mutex_t lock;
} cache = { .lock = PTHREAD_MUTEX_INITIALIZER };

static sem_t is_held, has_passed;
static double run_until;

static bool has_time(void)
{
	return seconds(CLOCK_MONOTONIC) < run_until;
}

static void run_for(double duration)
{
	run_until = seconds(CLOCK_MONOTONIC) + duration;
}

static inline __attribute__((always_inline)) void nap(double duration)
{
	usleep((useconds_t)(duration * 1e6));
	NO_TAIL_CALL();
}

/* The kernel's own figure for the time that this thread has waited for a CPU. */
static double queued_seconds(void)
{
	FILE *file = fopen("/proc/thread-self/schedstat", "r");
	char line[80] = "";
	char *rest = NULL;

	if (!file || !fgets(line, sizeof(line), file))
		abort();
	fclose(file);
	strtod(line, &rest);
	return strtod(rest, NULL) / 1e9;
}

static KEEP void hold_cache(double duration)
{
	pthread_mutex_lock(&cache.lock);
	sem_post(&is_held);
	nap(duration);
	pthread_mutex_unlock(&cache.lock);
	NO_TAIL_CALL();
}

static KEEP void read_cache(void)
{
	pthread_mutex_lock(&cache.lock);
	pthread_mutex_unlock(&cache.lock);
	NO_TAIL_CALL();
}

static void *reader(void *unused)
{
	pthread_setname_np(pthread_self(), "reader");
	while (!sem_wait(&is_held)) {
		read_cache();
		sem_post(&has_passed);
	}
	return unused;
}

/* One hold of the given length, which the sweeps see, and then a hundred short ones. */
static void mutex(double long_hold)
{
	sem_init(&is_held, 0, 0);
	sem_init(&has_passed, 0, 0);
	start(reader, NULL);
	ready();
	for (int round = 0; round <= 100; round++) {
		hold_cache(round ? HOLD_SECONDS : long_hold);
		sem_wait(&has_passed);
	}
}

/* Works and naps in turn, and says how the kernel accounts for it. */
static void queue(double duration)
{
	ready();

	/* It may wait between two readings, so the kernel is asked on both sides of the clock. */
	double outer = queued_seconds(), began = seconds(CLOCK_REALTIME), inner = queued_seconds();

	for (run_for(duration); has_time(); nap(0.002))
		burn(0.006);
	inner = queued_seconds() - inner;

	double ended = seconds(CLOCK_REALTIME);

	say("{\"queued\":%f,\"at_most\":%f,\"began\":%f,\"ended\":%f}", inner,
	    queued_seconds() - outer, began, ended);
}

static void disk(double count)
{
	int fd = open("synced", O_CREAT | O_WRONLY, 0600);

	ready();
	for (int i = 0; i < count; i++) {
		if (write(fd, "data", 4) < 0 || fsync(fd))
			abort();
	}
}

static double seconds_off_cpu(void)
{
	return seconds(CLOCK_MONOTONIC) - thread_seconds();
}

#define TIMED_NAPS(name, length, count)            \
	static KEEP double name(void)              \
	{                                          \
		double before = seconds_off_cpu(); \
		for (int i = 0; i < (count); i++)  \
			nap(length);               \
		return seconds_off_cpu() - before; \
	}

TIMED_NAPS(tiny_naps, 0.0004, 12)
TIMED_NAPS(small_naps, 0.002, 2)
TIMED_NAPS(large_nap, 0.008, 1)
TIMED_NAPS(long_nap, 0.12, 1)

static void *mix_naps(void *unused)
{
	double tiny = 0, small = 0, large = 0;

	long_nap();
	while (has_time()) {
		tiny += tiny_naps();
		small += small_naps();
		large += large_nap();
	}
	say("{\"tiny_naps\":%f,\"small_naps\":%f,\"large_nap\":%f}", tiny, small, large);
	return unused;
}

static void mix(double duration)
{
	pthread_t threads[8];

	ready();
	run_for(duration);
	for (int i = 0; i < 8; i++)
		threads[i] = start(mix_naps, NULL);
	for (int i = 0; i < 8; i++)
		pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "mutex", mutex }, { "queue", queue }, { "disk", disk }, { "mix", mix }, {}
	};

	return run_mode(modes, argc, argv);
}
