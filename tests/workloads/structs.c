/*
 * Reads structs in the ways that C programs do. Each is a cache line long and starts on one, so a
 * sample's address tells which member it really was.
 */
#include "workload.h"

#define COUNT (1L << 18)
#define LINE __attribute__((aligned(64)))

struct header {
	int id, flags;
};

struct LINE order {
	struct header header;
	long price, quantity;
	unsigned urgent : 1, kind : 7;
	union {
		long whole;
		double real;
	} discount;
	short history[8];
};

typedef struct LINE {
	long weight;
	struct order *order;
} line_t;

struct link {
	struct link *next;
};

struct LINE entry {
	long key;
	struct entry *next;
	long value;
	struct link link;
};

struct table {
	long mask;
	struct entry **buckets;
};

/* What `struct header` and `struct order` are cast to. */
struct LINE message {
	struct header header;
	double amount;
	long sender;
};

static struct LINE {
	long hits, misses;
} statistics[COUNT];

static volatile long sink;

static long scatter(long i)
{
	return (i * 40503 + 1) & (COUNT - 1);
}

KEEP static long stepped(const struct order *orders, long count)
{
	long sum = 0;

	for (long i = 0; i < count; i++) {
		if (orders[i].header.flags)
			sum += orders[i].price * orders[i].quantity;
	}
	return sum;
}

KEEP static long indexed(const struct order *orders)
{
	long sum = 0;

	for (long i = 0; i < COUNT; i++)
		sum += orders[scatter(i)].history[i & 7] + orders[scatter(i + 999)].kind +
		       orders[scatter(i + 5555)].discount.whole;
	return sum;
}

KEEP static long indirect(const line_t *line, const line_t *end)
{
	long sum = 0;

	for (; line < end; line++)
		sum += line->weight * line->order->price;
	return sum;
}

KEEP static struct entry *bucket_of(const struct table *table, long key)
{
	return table->buckets[key & table->mask];
}

KEEP static long hashed(const struct table *table)
{
	long sum = 0;

	for (long i = 0; i < COUNT / 4; i++) {
		for (struct entry *entry = bucket_of(table, scatter(i)); entry; entry = entry->next)
			sum += entry->key == i ? entry->value : 0;
	}
	return sum;
}

KEEP static long intrusive(const struct link *link)
{
	long sum = 0;

	for (; link; link = link->next) {
		const struct entry *entry =
			(const void *)((const char *)link - __builtin_offsetof(struct entry, link));

		sum += entry->value;
	}
	return sum;
}

KEEP static long global(void)
{
	long sum = 0;

	for (long i = 0; i < COUNT; i++)
		sum += statistics[scatter(i)].misses;
	return sum;
}

KEEP static long past_the_end(const struct header *header)
{
	return ((const struct message *)header)->sender;
}

KEEP static double cast(const struct order *orders)
{
	double sum = 0;

	for (long i = 0; i < COUNT; i++) {
		sum += ((const struct message *)&orders[scatter(i)])->amount;
		sum += (double)past_the_end(&orders[scatter(i + 777)].header);
	}
	return sum;
}

static void *zeroed(void)
{
	return memset(map_pages(COUNT * 64 / PAGE), 0, COUNT * 64);
}

int main(int argc, char **argv)
{
	struct order *orders = zeroed();
	struct entry *entries = zeroed();
	line_t *lines = zeroed();
	struct table table = { .mask = 4095, .buckets = calloc(4096, sizeof(struct entry *)) };

	for (long i = 0; i < COUNT; i++) {
		struct entry *entry = &entries[scatter(i)];

		orders[i].header.flags = 1;
		lines[i].order = &orders[scatter(i)];
		statistics[i].misses = i;
		entry->link.next = i + 1 < COUNT ? &entries[scatter(i + 1)].link : NULL;
		if (i < COUNT / 16) {
			entry->next = table.buckets[i & table.mask];
			table.buckets[i & table.mask] = entry;
		}
	}
	ready();

	double each = argc > 1 ? atof(argv[1]) : 1;

#define REPEAT(call)                                                        \
	for (double end = thread_seconds() + each; thread_seconds() < end;) \
	sink = (long)(call)

	REPEAT(stepped(orders, COUNT));
	REPEAT(indexed(orders));
	REPEAT(indirect(lines, lines + COUNT));
	REPEAT(hashed(&table));
	REPEAT(intrusive(&entries[scatter(0)].link));
	REPEAT(global());
	REPEAT(cast(orders));
	return 0;
}
