/* Calls whose lengths are known, which end in every way that a call can. */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

#include "workload.h"

#define FIBERS 3
#define FIBER_STACK (16 * PAGE)

/* Says how long the call took by its caller's clock. */
#define TIMED(name, call)                                                               \
	({                                                                              \
		double began = seconds(CLOCK_MONOTONIC);                                \
		long result = (call);                                                   \
		double took = seconds(CLOCK_MONOTONIC) - began;                         \
		say("{\"call\":\"%s\",\"ret\":%ld,\"took\":%.9f}", name, result, took); \
	})

PROBED(long serve(int microseconds, const char *request))
{
	if (microseconds)
		usleep(microseconds);
	return (long)strlen(request) - microseconds;
}

static KEEP void dispatch(int index)
{
	char request[16];

	snprintf(request, sizeof(request), "request %d", index);
	TIMED("serve", serve(index % 10 == 3 ? 20000 : index % 2 * 500, request));
}

static void delays(double count)
{
	ready();
	for (int i = 0; i < count; i++)
		dispatch(i);
}

PROBED(long add_one(long number))
{
	return number + 1;
}

PROBED(void empty(void))
{
}

PROBED(long recurse(long depth))
{
	long below = depth ? recurse(depth - 1) : usleep(2000);

	NO_TAIL_CALL();
	return below + 1;
}

PROBED(long tail_direct(int microseconds))
{
	return serve(microseconds, "tail");
}

PROBED(int tail_library(int microseconds))
{
	return usleep(microseconds);
}

int (*volatile chosen)(int) = tail_library;

PROBED(int tail_indirect(int microseconds))
{
	return chosen(microseconds);
}

static void shapes(double unused)
{
	(void)unused;
	ready();
	TIMED("recurse", recurse(9));
	TIMED("tail_direct", tail_direct(3000));
	TIMED("tail_indirect", tail_indirect(3000));
	TIMED("tail_library", tail_library(3000));
	TIMED("add_one", add_one(41));
	TIMED("empty", (empty(), 0));
}

/* Nothing in the binary says where these come back to. */
static void pointers(double count)
{
	ready();
	for (int i = 0; i < count; i++)
		TIMED("tail_library", chosen(20000));
}

static jmp_buf escape;

PROBED(long may_jump(long number))
{
	if (number % 2)
		longjmp(escape, 1);
	return number * 3;
}

static void jumps(double count)
{
	volatile long total = 0;

	ready();
	for (volatile long i = 0; i < (long)count; i++) {
		if (!setjmp(escape))
			total += may_jump(i);
	}
	say("{\"total\":%ld}", total);
}

static ucontext_t scheduler, fibers[FIBERS];
static long fiber_total;

PROBED(long yielding(long fiber))
{
	swapcontext(&fibers[fiber], &scheduler);
	return fiber + 1;
}

static void run_fiber(int fiber)
{
	for (;;)
		fiber_total += yielding(fiber);
}

/* Each fiber's call ends after the others' have begun. Halfway, it waits for a line. */
static void switch_fibers(double rounds)
{
	ready();
	for (int i = 0; i < FIBERS; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack =
			(stack_t){ .ss_sp = malloc(FIBER_STACK), .ss_size = FIBER_STACK };
		makecontext(&fibers[i], (void (*)(void))run_fiber, 1, i);
	}
	for (int round = 0; round <= rounds; round++) {
		for (int i = 0; i < FIBERS; i++)
			swapcontext(&scheduler, &fibers[i]);
		if (round == (int)rounds / 2)
			ready();
	}
	say("{\"total\":%ld}", fiber_total);
}

static int pipe_ends[2];

static void on_alarm(int signal)
{
	(void)signal;
	getppid();
}

static void *write_later(void *unused)
{
	usleep(150000);
	return write(pipe_ends[1], "x", 1) == 1 ? unused : NULL;
}

static void alarm_soon(int flags)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = flags }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 50000 }, NULL);
}

/* A read that fails with EINTR, one that starts again, and a sleep that is stopped and goes on. */
static void signals(double unused)
{
	sigset_t alarm;
	char byte;

	(void)unused;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	if (pipe(pipe_ends))
		abort();
	ready();
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	start(write_later, NULL);
	pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
	for (int flags = 0; flags <= SA_RESTART; flags += SA_RESTART) {
		alarm_soon(flags);
		TIMED("read", read(pipe_ends[0], &byte, 1) < 0 ? -errno : 1);
	}

	pid_t own = getpid();

	if (!fork())
		_exit(usleep(30000) || kill(own, SIGSTOP) || usleep(30000) || kill(own, SIGCONT));
	TIMED("clock_nanosleep", usleep(200000));
}

static void opens(double count)
{
	ready();
	for (int i = 0; i < count; i++)
		close(open(i % 4 ? "/dev/null" : "/no/such/file", O_RDONLY));
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "delays", delays },	  { "shapes", shapes },
					     { "pointers", pointers },	  { "jumps", jumps },
					     { "fibers", switch_fibers }, { "signals", signals },
					     { "opens", opens },	  {} };

	return run_mode(modes, argc, argv);
}
