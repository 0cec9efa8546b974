/* Something to profile: an idle main thread, and workers that each spend a second differently. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define ROWS (1 << 22)
#define KEEP __attribute__((noinline))

static uint32_t table[ROWS];
static volatile uint64_t result;

KEEP static void look_up_rows(void)
{
	uint32_t key = (uint32_t)result;

	for (int i = 0; i < 100000; i++)
		key = (key + table[key % ROWS]++) * 2654435761U + 1;
	result = key;
}

static int compare_keys(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

KEEP static void sort_results(void)
{
	int keys[4096];

	for (size_t i = 0; i < sizeof(keys) / sizeof(keys[0]); i++)
		keys[i] = (int)(i * 2654435761U % 10007);
	qsort(keys, sizeof(keys) / sizeof(keys[0]), sizeof(keys[0]), compare_keys);
	result = keys[0];
}

KEEP static void flush_log(void)
{
	for (int i = 0; i < 1000000; i++)
		result = result * 31 + i;
	usleep(5000);
}

static struct worker {
	const char *name;
	void (*task)(void);
	pthread_t thread;
} workers[] = { { "lookup", look_up_rows }, { "sorter", sort_results }, { "logger", flush_log } };

static void *work(void *argument)
{
	const struct worker *worker = argument;

	pthread_setname_np(pthread_self(), worker->name);
	for (;;)
		worker->task();
	return NULL;
}

int main(void)
{
	for (size_t i = 0; i < sizeof(workers) / sizeof(workers[0]); i++)
		pthread_create(&workers[i].thread, NULL, work, &workers[i]);
	sleep(1);
	return 0;
}
