/*
 * What the workloads share. Each prints one JSON line when it is ready, waits for a line on
 * standard input, does its work, and prints the truth about that work as more JSON lines.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Keeps a function, and its name, as it is written. */
#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

/* The same for a function that is probed. Were it static, its arguments might be passed otherwise.
 */
#define PROBED(declaration) \
	declaration;        \
	KEEP declaration

#define PAGE 4096L

/* Work after a call, which stops the compiler from turning it into a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")

/* One call writes the whole line, so the lines of two threads never mix. */
#define say(format, ...) (printf(format "\n", ##__VA_ARGS__), fflush(stdout))

static inline double seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline double thread_seconds(void)
{
	return seconds(CLOCK_THREAD_CPUTIME_ID);
}

/* Burns CPU time in the calling function itself. */
static inline __attribute__((always_inline)) void burn(double duration)
{
	for (double end = thread_seconds() + duration; thread_seconds() < end;) {
		for (int i = 0; i < 100000; i++)
			__asm__ volatile("");
	}
}

/* Returns false if the input has ended. */
static inline bool wait_for_line(void)
{
	char byte;

	while (read(STDIN_FILENO, &byte, 1) == 1) {
		if (byte == '\n')
			return true;
	}
	return false;
}

struct stopwatch {
	double wall, cpu;
};

static inline struct stopwatch start_stopwatch(void)
{
	return (struct stopwatch){ seconds(CLOCK_MONOTONIC), thread_seconds() };
}

/* Says how long a round of work took. Each further line of input asks for another. */
static inline bool another_round(struct stopwatch *began)
{
	say("{\"seconds\":%f,\"cpu\":%f,\"count\":1}", seconds(CLOCK_MONOTONIC) - began->wall,
	    thread_seconds() - began->cpu);

	bool is_wanted = wait_for_line();

	*began = start_stopwatch();
	return is_wanted;
}

static inline void ready(void)
{
	say("{\"pid\":%d}", getpid());
	wait_for_line();
}

static inline pthread_t start(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, function, argument))
		abort();
	return thread;
}

/* Fresh small pages between two guards, so that the mapping merges with no other. */
static inline char *map_pages(long count)
{
	char *memory =
		mmap(NULL, (count + 2) * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED || mprotect(memory + PAGE, count * PAGE, PROT_READ | PROT_WRITE))
		abort();
	madvise(memory + PAGE, count * PAGE, MADV_NOHUGEPAGE);
	return memory + PAGE;
}

struct mode {
	const char *name;
	void (*run)(double amount);
};

/* For `workload MODE AMOUNT`. */
static inline __attribute__((always_inline)) int run_mode(const struct mode *modes, int argc,
							  char **argv)
{
	for (; argc > 1 && modes->name; modes++) {
		if (strcmp(modes->name, argv[1]) == 0) {
			modes->run(argc > 2 ? strtod(argv[2], NULL) : 1);
			return 0;
		}
	}
	return 2;
}
