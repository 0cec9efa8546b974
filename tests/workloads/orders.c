/* The example in docs/memory.md. With -DREORDERED, the members that are read share a cache line. */
#include "workload.h"

#define COUNT (1L << 20)

struct __attribute__((aligned(64))) order {
	long price;
#ifdef REORDERED
	long quantity;
	int state;
	char customer[120], address[112];
#else
	char customer[120];
	long quantity;
	char address[112];
	int state;
#endif
};

KEEP static long revenue(const struct order *orders)
{
	long sum = 0;

	for (long i = 0; i < COUNT; i++) {
		const struct order *order = &orders[i * 40503 % COUNT];

		if (order->state)
			sum += order->price * order->quantity;
	}
	return sum;
}

int main(void)
{
	struct order *orders = aligned_alloc(64, COUNT * sizeof(*orders));
	long sum = 0;

	for (long i = 0; i < COUNT; i++)
		orders[i] = (struct order){ .price = i, .quantity = 2, .state = 1 };
	ready();

	struct stopwatch began = start_stopwatch();

	do {
		for (int i = 0; i < 10; i++)
			sum += revenue(orders);
	} while (another_round(&began));
	return !sum;
}
