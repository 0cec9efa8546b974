/* Allocations whose sizes, sites and fates are known. Each mode waits once more before it exits. */
#include <malloc.h>

#include "workload.h"

#define MB (1024L * 1024)

static void *volatile latest;

static KEEP void remember_client(void)
{
	latest = malloc(200);
	NO_TAIL_CALL();
}

static KEEP void parse_request(void)
{
	for (int i = 0; i < 8; i++)
		free(latest = malloc(200));
}

static KEEP void render_reply(void)
{
	for (int i = 0; i < 4; i++)
		free(latest = malloc(50000));
}

static void finish(void)
{
	say("{\"done\":true}");
	wait_for_line();
}

static void service(double requests)
{
	ready();
	for (int i = 0; i < requests; i++) {
		parse_request();
		remember_client();
		render_reply();
	}
	finish();
}

#define KEEPS(name, block)              \
	static KEEP void *name(void)    \
	{                               \
		void *result = (block); \
		NO_TAIL_CALL();         \
		return result;          \
	}

static inline __attribute__((always_inline)) void *map(long size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

KEEPS(by_calloc, calloc(10, 101))
KEEPS(by_aligned_alloc, aligned_alloc(64, 1024))
KEEPS(by_posix_memalign, ({
	      void *block = NULL;
	      posix_memalign(&block, 64, 1003) ? NULL : block;
      }))
KEEPS(by_large_malloc, malloc(40 * MB))
KEEPS(by_mmap, map(5 * PAGE))
KEEPS(by_trimmed_mmap, map(8 * PAGE))
KEEPS(by_unmapped_mmap, map(2 * PAGE))
KEEPS(before_realloc, malloc(1005))
KEEPS(by_realloc, realloc(latest, 90006))
KEEPS(before_failed_realloc, malloc(1007))
KEEPS(for_other_thread, malloc(1008))

static void *free_block(void *block)
{
	free(block);
	return NULL;
}

static void family(double execs)
{
	ready();
	latest = by_calloc();
	latest = by_aligned_alloc();
	latest = by_posix_memalign();
	latest = by_large_malloc();
	latest = by_mmap();
	munmap((char *)by_trimmed_mmap() + PAGE, 5 * PAGE);
	munmap(by_unmapped_mmap(), 2 * PAGE);
	latest = before_realloc();
	latest = by_realloc();
	latest = realloc(before_failed_realloc(), (size_t)1 << 62);
	pthread_join(start(free_block, for_other_thread()), NULL);
	if (execs)
		execl("/bin/sh", "sh", "-c", "echo {}; read line; exit 0", NULL);
	finish();
}

KEEPS(load_orders, malloc(40 * MB))
KEEPS(load_customers, malloc(40 * MB))
KEEPS(map_index, map(40 * MB))

static void touch(const char *what, char *block)
{
	block[20 * MB] = 1;
	say("{\"what\":\"%s\",\"address\":%ld}", what, (long)(block + 20 * MB));
}

/* The kernel merges these mappings into one. */
static void sites(double unused)
{
	char *older = malloc(40 * MB);

	(void)unused;
	ready();

	char *orders = load_orders(), *customers = load_customers();

	touch("older", older);
	touch("load_orders", orders);
	touch("load_customers", customers);
	free(orders);
	touch("map_index", map_index());
	customers = realloc(customers, 200 * MB);
	touch("load_customers", customers + 100 * MB);
	free(older);
}

static void pairs(double count)
{
	ready();

	double began = seconds(CLOCK_MONOTONIC);

	for (long i = 0; i < (long)count; i++)
		free(latest = malloc(16 + i % 16 * 24));
	say("{\"seconds\":%f,\"count\":%f}", seconds(CLOCK_MONOTONIC) - began, count);
	wait_for_line();
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "service", service },
					     { "family", family },
					     { "sites", sites },
					     { "pairs", pairs },
					     {} };

	return run_mode(modes, argc, argv);
}
