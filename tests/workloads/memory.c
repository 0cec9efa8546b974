/* Loops that wait for memory. Each says which addresses it can touch, and where its time went. */
#include "workload.h"

#define WORDS (1L << 25) /* 256 MB, far more than any cache */
#define STRIDE 8	 /* only the first word of each cache line is ever read */
#define LINES (WORDS / STRIDE)
#define PAGE_WORDS (PAGE / 8)

static volatile uint64_t sink;

static inline uint64_t scramble(uint64_t state)
{
	return state * 6364136223846793005 + 1442695040888963407;
}

static uint64_t *untouched_region(const char *name, long words)
{
	uint64_t *memory = (uint64_t *)map_pages(words / PAGE_WORDS);

	say("{\"name\":\"%s\",\"start\":%lu,\"size\":%ld}", name, (uintptr_t)memory, words * 8);
	return memory;
}

static uint64_t *region(const char *name, long words)
{
	uint64_t *memory = untouched_region(name, words);

	for (long i = 0; i < words; i += PAGE_WORDS)
		memory[i] = 0;
	return memory;
}

static struct stopwatch began;

/* An empty object ends the list of regions. */
static void begin(void)
{
	say("{}");
	wait_for_line();
	began = start_stopwatch();
}

/*
 * Time splits as the reads do only if every read costs the same. So each line is as likely as any
 * other, and the arrays take turns at the machine's pages, of which some may be slower.
 */
KEEP static void three_to_one(double count)
{
	const long quarter = WORDS / 2;
	uint64_t *often = untouched_region("often", 3 * quarter),
		 *seldom = untouched_region("seldom", quarter), state = 1;

	for (long i = 0; i < quarter; i += PAGE_WORDS)
		seldom[i] = often[i] = often[quarter + i] = often[2 * quarter + i] = 0;

	begin();
	do {
		/* Each value is 0 and feeds the next address, so that the reads cannot overlap. */
		for (long i = 0; i < (long)count; i++) {
			state = scramble(state);

			uint64_t at = (state >> 30) % (4 * quarter / STRIDE) * STRIDE;

			state += at < 3 * quarter ? often[at] : seldom[at - 3 * quarter];
		}
		sink = state;
	} while (another_round(&began));
}

KEEP static void with_hot_page(double count)
{
	const uint64_t *cold = region("cold", WORDS), *hot = region("hot", PAGE_WORDS);
	uint64_t state = 1;

	begin();
	do {
		for (long i = 0; i < (long)count; i++) {
			state = scramble(state);
			state += cold[(state >> 30) % LINES * STRIDE];
			state += hot[(state >> 40) % 64 * STRIDE];
		}
		sink = state;
	} while (another_round(&began));
}

KEEP static uint64_t read_either(const uint64_t *cold, const uint64_t *hot, long count)
{
	uint64_t state = 1;

	for (long i = 0; i < count; i++) {
		state = scramble(state);
		state += *(i % 16 ? &hot[(state >> 40) % 64 * STRIDE] :
				    &cold[(state >> 30) % LINES * STRIDE]);
	}
	return state;
}

static void cold_once_in_16(double count)
{
	const uint64_t *cold = region("cold", WORDS), *hot = region("hot", PAGE_WORDS);

	begin();
	do
		sink = read_either(cold, hot, 4 * (long)count);
	while (another_round(&began));
}

/* Links every line into one random cycle, by a generator whose period is their number. */
static uint64_t *linked_lines(const char *name)
{
	uint64_t *lines = region(name, WORDS);

	for (uint64_t i = 0; i < LINES; i++)
		lines[i * STRIDE] = (uintptr_t)&lines[scramble(i) % LINES * STRIDE];
	return lines;
}

KEEP static void chase(double count)
{
	const uint64_t *at = linked_lines("list");

	begin();
	do {
		for (long i = 0; i < (long)count; i++)
			at = (const uint64_t *)*at;
		sink = (uintptr_t)at;
	} while (another_round(&began));
}

KEEP static void visit(void)
{
}

/* Nothing is known after a call, so only a breakpoint finds what the load reads next. */
KEEP static void chase_with_calls(double count)
{
	const uint64_t *at = linked_lines("list");

	begin();
	do {
		for (long i = 0; i < (long)count; i++) {
			at = (const uint64_t *)*at;
			__asm__ volatile("nop" : "+r"(at));
			visit();
		}
		sink = (uintptr_t)at;
	} while (another_round(&began));
}

struct node {
	uint64_t key;
	struct node *left, *right;
	uint64_t padding[STRIDE - 3];
};

static struct node *grow_tree(struct node *pool, uint64_t low, uint64_t high)
{
	if (low == high)
		return NULL;

	uint64_t middle = (low + high) / 2;
	struct node *node = &pool[scramble(middle) % LINES];

	*node = (struct node){ middle, grow_tree(pool, low, middle),
			       grow_tree(pool, middle + 1, high) };
	return node;
}

KEEP static void tree(double count)
{
	struct node *root = grow_tree((struct node *)region("tree", WORDS), 0, LINES);
	uint64_t state = 1;

	begin();
	for (long i = 0; i < (long)count / 8; i++) {
		const struct node *node = root;

		state = scramble(state);
		for (uint64_t key = (state >> 30) % LINES; node->key != key;)
			node = key < node->key ? node->left : node->right;
		state += node->padding[0];
	}
	sink = state;
}

/* Chained buckets, whose number is a prime that the compiler cannot see. */
KEEP static void hash_table(double count)
{
	struct node *pool = (struct node *)region("entries", WORDS),
		    **buckets = (struct node **)region("buckets", WORDS / 8);
	uint64_t state = 1, size = 4194301 + sink;

	for (uint64_t key = 0; key < LINES; key++) {
		struct node **bucket = &buckets[(scramble(key) >> 20) % size];

		pool[key] = (struct node){ key, *bucket };
		*bucket = &pool[key];
	}
	begin();
	for (long i = 0; i < (long)count / 2; i++) {
		state = scramble(state);

		uint64_t key = (state >> 30) % LINES;
		const struct node *entry = buckets[(scramble(key) >> 20) % size];

		while (entry->key != key)
			entry = entry->left;
		state += entry->padding[0];
	}
	sink = state;
}

KEEP static void copies(double count)
{
	uint64_t *from = region("from", WORDS), *to = region("to", WORDS), state = 1;

	begin();
	for (long i = 0; i < (long)count / 16; i++) {
		state = scramble(state);
		memcpy(to + (state >> 20) % (WORDS / 2), from + (state >> 40) % (WORDS / 2),
		       64 << i % 8);
	}
}

static void read_for_a_while(const uint64_t *memory, long words, double count)
{
	uint64_t state = 1;

	say("{\"start\":%lu,\"end\":%lu,\"time\":%f}", (uintptr_t)memory,
	    (uintptr_t)(memory + words), seconds(CLOCK_REALTIME));
	for (long i = 0; i < (long)count; i++) {
		state = scramble(state);
		state += memory[(state >> 30) & (words - 1)];
	}
	sink = state;
}

/* One array is read whole, after it has been cut in half, and after it has been moved. */
static void resized(double count)
{
	uint64_t *memory = region("array", WORDS);
	const long half = WORDS / 2 * sizeof(*memory);
	char *elsewhere = map_pages(half / PAGE);

	begin();
	read_for_a_while(memory, WORDS, count);
	munmap(memory + WORDS / 2, half);
	read_for_a_while(memory, WORDS / 2, count);
	munmap(elsewhere + half / 2, half / 2);
	read_for_a_while(mremap(memory, half, half, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere),
			 WORDS / 2, count);
	/* So that /proc is still there to be read. */
	usleep(300000);
}

static struct {
	long first, second;
} counters __attribute__((aligned(64)));

static long bumps;

KEEP static void *bump(void *counter)
{
	say("{\"tid\":%d}", gettid());
	for (long i = 0; i < bumps; i++)
		__atomic_fetch_add((long *)counter, 1, __ATOMIC_RELAXED);
	return NULL;
}

static void false_sharing(double count)
{
	bumps = 10 * (long)count;
	begin();

	pthread_t first = start(bump, &counters.first), second = start(bump, &counters.second);

	pthread_join(first, NULL);
	pthread_join(second, NULL);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "three-to-one", three_to_one },
		{ "hot-page", with_hot_page },
		{ "once-in-16", cold_once_in_16 },
		{ "chase", chase },
		{ "chase-with-calls", chase_with_calls },
		{ "tree", tree },
		{ "hash-table", hash_table },
		{ "copies", copies },
		{ "resized", resized },
		{ "false-sharing", false_sharing },
		{},
	};

	say("{\"pid\":%d}", getpid());
	return run_mode(modes, argc, argv);
}
