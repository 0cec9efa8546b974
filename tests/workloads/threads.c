/* Threads and processes in the shapes that other profilers miss. */
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "workload.h"

static double amount;
static pthread_barrier_t go;

KEEP static void hot(double duration)
{
	burn(duration);
}

KEEP static void other_hot(double duration)
{
	burn(duration);
}

static void report(const char *role)
{
	say("{\"role\":\"%s\",\"tid\":%d,\"cpu\":%f}", role, gettid(), thread_seconds());
}

static void *late_worker(void *unused)
{
	hot(amount / 2);
	report("late");
	return unused;
}

static void *old_worker(void *starts_another)
{
	pthread_barrier_wait(&go);
	hot(amount);
	if (starts_another)
		pthread_join(start(late_worker, NULL), NULL);
	report("old");
	return NULL;
}

static void *short_worker(void *unused)
{
	hot(0.002);
	report("short");
	return unused;
}

/* The main thread stays idle. */
static void workers(double duration)
{
	amount = duration;
	pthread_barrier_init(&go, NULL, 3);

	pthread_t first = start(old_worker, &go), second = start(old_worker, NULL);

	ready();
	pthread_barrier_wait(&go);
	pthread_join(first, NULL);
	pthread_join(second, NULL);
	for (int i = 0; i < 300; i++)
		pthread_join(start(short_worker, NULL), NULL);
}

static void *named_spinner(void *name)
{
	prctl(PR_SET_NAME, name);
	say("{\"tid\":%d}", gettid());
	pthread_barrier_wait(&go);
	if (strcmp(name, "left") == 0)
		hot(amount);
	else
		other_hot(amount);
	NO_TAIL_CALL();
	return NULL;
}

static void pair(double duration)
{
	amount = duration;
	pthread_barrier_init(&go, NULL, 3);
	say("{\"pid\":%d}", getpid());

	pthread_t left = start(named_spinner, "left"), right = start(named_spinner, "right");

	wait_for_line();
	pthread_barrier_wait(&go);
	pthread_join(left, NULL);
	pthread_join(right, NULL);
}

static void *brief(void *unused)
{
	map_pages(1)[0] = 1;
	hot(amount);
	return unused;
}

static void churn(double count)
{
	struct rusage before, after;

	amount = count > 1e4 ? 0.001 : 0.0001;
	ready();
	getrusage(RUSAGE_SELF, &before);
	for (long i = 0; i < (long)count; i++) {
		pthread_join(start(brief, NULL), NULL);
		if (i % 16 == 0)
			usleep(1);
	}
	getrusage(RUSAGE_SELF, &after);
	say("{\"faults\":%ld,\"switches\":%ld,\"cpu\":%f}",
	    after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt,
	    after.ru_nvcsw + after.ru_nivcsw - before.ru_nvcsw - before.ru_nivcsw,
	    seconds(CLOCK_PROCESS_CPUTIME_ID));
	wait_for_line();
}

static void *sleeper(void *unused)
{
	pause();
	return unused;
}

static void start_sleepers(double count)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 32 * PAGE);
	for (long i = 0; i < (long)count; i++) {
		if (pthread_create(&thread, &small, sleeper, NULL))
			abort();
	}
}

static void crowd(double count)
{
	start_sleepers(count);
	ready();
	hot(600);
}

static int pipes[2][2];

static void *bounce(void *is_first)
{
	int side = is_first != NULL;
	char byte = 0;

	for (long i = 0; i < (long)amount; i++) {
		if (write(pipes[side][1], &byte, 1) != 1 || read(pipes[!side][0], &byte, 1) != 1)
			abort();
	}
	return NULL;
}

/* Two threads that switch back and forth, among `count` sleepers. */
static void switches(double count)
{
	amount = 100000;
	start_sleepers(count);
	if (pipe(pipes[0]) || pipe(pipes[1]))
		abort();
	ready();

	double began = seconds(CLOCK_MONOTONIC);
	pthread_t other = start(bounce, NULL);

	bounce(&amount);
	pthread_join(other, NULL);
	say("{\"seconds\":%f,\"count\":%.0f}", seconds(CLOCK_MONOTONIC) - began, 2 * amount);
}

static void *orphan(void *unused)
{
	wait_for_line();
	for (int i = 0; i < 100; i++)
		hot(amount / 100);
	return unused;
}

/* One line ends the main thread, and a second sets the other to work. */
static void main_exits(double duration)
{
	amount = duration;
	ready();
	start(orphan, NULL);
	pthread_exit(NULL);
}

static void names(double duration)
{
	static const char *const awkward[] = { "quo\"te\\",
					       "new\nline\ttab",
					       "a;b) c",
					       "\xff\xfe",
					       "12345678901234\xc3\xa9",
					       "\x1b[2J\xc2\x9b",
					       "</script>",
					       "\xed\xa0\x80\xf4\x90\x80\x80" };

	ready();
	for (size_t i = 0; i < sizeof(awkward) / sizeof(awkward[0]); i++) {
		prctl(PR_SET_NAME, awkward[i]);
		hot(duration);
	}
}

/* An idle parent with one child from before the start, and new ones of which half exec. */
static void forks(double count)
{
	int gate[2];

	if (pipe(gate))
		abort();
	if (fork() == 0) {
		close(gate[1]);
		dup2(gate[0], STDIN_FILENO);
		wait_for_line();
		late_worker((amount = 0.4, NULL));
		_exit(0);
	}
	ready();
	close(gate[1]);
	for (int i = 0; i < (int)count; i++) {
		if (fork() == 0) {
			if (i % 2)
				execl("/proc/self/exe", "threads", "child", "0.4", NULL);
			late_worker((amount = 0.4, NULL));
			_exit(0);
		}
		wait(NULL);
	}
	wait(NULL);
}

static void child(double duration)
{
	amount = duration;
	late_worker(NULL);
}

static void fork_storm(double count)
{
	ready();
	for (long i = 0; i < (long)count; i++) {
		if (fork() == 0)
			_exit(getppid() < 0);
		wait(NULL);
	}
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "workers", workers },
		{ "pair", pair },
		{ "churn", churn },
		{ "crowd", crowd },
		{ "switches", switches },
		{ "main-exits", main_exits },
		{ "names", names },
		{ "forks", forks },
		{ "child", child },
		{ "fork-storm", fork_storm },
		{},
	};

	return run_mode(modes, argc, argv);
}
