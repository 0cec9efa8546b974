/* System calls, probed functions and waits, in known numbers. */
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

#define THREADS 4

static double amount;
static volatile long watched;

static void *call_getppid(void *unused)
{
	for (long i = 0; i < (long)amount; i++)
		syscall(SYS_getppid);
	return unused;
}

static void threaded(double count)
{
	pthread_t threads[THREADS];

	amount = count / THREADS;
	ready();
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(call_getppid, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void flood(double count)
{
	amount = count;
	ready();

	double began = seconds(CLOCK_MONOTONIC);

	call_getppid(NULL);
	say("{\"seconds\":%f,\"count\":%.0f}", seconds(CLOCK_MONOTONIC) - began, count);
}

static void ticks(double count)
{
	ready();
	for (int i = 0; i < (int)count; i++) {
		syscall(SYS_getppid);
		usleep(300000);
	}
}

/* In a page of its own, which nothing touches before the kernel does. */
static const char untouched[128 * PAGE]
	__attribute__((aligned(PAGE))) = { [64 * PAGE] = '/', 'c', 'o', 'l', 'd' };

static void paths(double length)
{
	char *long_path = memset(calloc(1, (size_t)length + 1), 'x', (size_t)length);

	ready();
	syscall(SYS_openat, AT_FDCWD, "/no/such \"file\"\n", O_RDONLY, 0);
	syscall(SYS_openat, AT_FDCWD, long_path, O_RDONLY, 0);
	syscall(SYS_openat, AT_FDCWD, untouched + 64 * PAGE, O_RDONLY, 0);
	syscall(SYS_openat, AT_FDCWD, 16, O_RDONLY, 0);
	syscall(SYS_renameat2, AT_FDCWD, "/no/old", -5, "/no/new", 0);
	free(long_path);
}

/* Each call from `first` on, with arguments that make it fail. */
static void recent(double first)
{
	ready();
	for (long number = (long)first; number < 480; number++)
		syscall(number, -1L, -1L, -1L, -1L, -1L, -1L);
}

/* A little of everything, for comparing tracepoints' fields. */
static void varied(double unused __attribute__((unused)))
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	ready();
	signal(SIGUSR1, SIG_IGN);
	raise(SIGUSR1);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 1))
		abort();
	close(listener);
	usleep(1000);
	lseek(-3, -77, SEEK_END);
	pthread_setname_np(pthread_self(), "renamed");
	map_pages(1)[0] = 1;
	execl("/bin/true", "true", NULL);
}

KEEP void probed(long index, long negative, const char *pointer);
KEEP void probed(long index, long negative, const char *pointer)
{
	watched = index + negative + (pointer != NULL);
}

static void *call_probed(void *unused)
{
	for (long i = 0; i < (long)amount; i++)
		probed(i, -2, (const char *)&watched);
	return unused;
}

static void probes(double count)
{
	amount = count;
	say("{\"pid\":%d,\"watched\":%lu,\"probed\":%lu}", getpid(), (uintptr_t)&watched,
	    (uintptr_t)probed);
	wait_for_line();
	pthread_join(start(call_probed, NULL), NULL);
	say("{\"first_byte\":%d}", *(volatile unsigned char *)probed);
}

static void *probe_later(void *unused)
{
	usleep(500000);
	return call_probed(unused);
}

static void probes_after_main(double count)
{
	amount = count;
	ready();
	start(probe_later, NULL);
	pthread_exit(NULL);
}

/* Each thread waits for the one before it to exit, calls at once, and hands on. */
static void *run_leg(void *previous)
{
	pthread_join((pthread_t)previous, NULL);
	probed((long)amount, -2, NULL);
	usleep(30000);
	if (--amount > 0)
		start(run_leg, (void *)pthread_self());
	return NULL;
}

static void relay(double count)
{
	amount = count;
	ready();
	start(run_leg, (void *)pthread_self());
	pthread_exit(NULL);
}

static void *wait_then_relay(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	relay(amount);
	return NULL;
}

static void relay_without_main(double count)
{
	amount = count;
	start(wait_then_relay, (void *)pthread_self());
	pthread_exit(NULL);
}

static void *exec_probes(void *unused)
{
	execl("/proc/self/exe", "calls", "probes", "20", NULL);
	return unused;
}

static void exec_in_thread(double unused __attribute__((unused)))
{
	ready();
	pthread_join(start(exec_probes, NULL), NULL);
}

/* Returns the time off the CPU, by the thread's own two clocks. */
static inline __attribute__((always_inline)) double nap(int count, int microseconds)
{
	double began = seconds(CLOCK_MONOTONIC) - thread_seconds();

	while (count--)
		usleep(microseconds);
	return seconds(CLOCK_MONOTONIC) - thread_seconds() - began;
}

KEEP static double short_naps(void)
{
	return nap(200, 2000);
}

KEEP static double long_nap(double duration)
{
	return nap(1, (int)(duration * 1e6));
}

KEEP static void *stuck(void *lock)
{
	pthread_setname_np(pthread_self(), "stuck");
	pthread_mutex_lock(lock);
	return NULL;
}

static void waits(double duration)
{
	static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&held);
	start(stuck, &held);
	usleep(50000);
	ready();
	burn(0.3);

	double in_short = short_naps();

	say("{\"short_naps\":%f,\"long_nap\":%f}", in_short, long_nap(duration));
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "threaded", threaded },
		{ "flood", flood },
		{ "ticks", ticks },
		{ "paths", paths },
		{ "recent", recent },
		{ "varied", varied },
		{ "probes", probes },
		{ "probes-after-main", probes_after_main },
		{ "relay", relay },
		{ "relay-without-main", relay_without_main },
		{ "exec-in-thread", exec_in_thread },
		{ "waits", waits },
		{},
	};

	return run_mode(modes, argc, argv);
}
