#include "symbol/spans.h"

#define RADIX_BITS 11
#define RADIX (1 << RADIX_BITS)
/* How many aliases and nested symbols may stand between an address and the span that holds it. */
#define MAX_LOOK_BACK 64

static void sort_by_digit(const struct span *from, struct span *to, size_t count, u32 shift)
{
	size_t next[RADIX] = {}, total = 0;

	for (size_t i = 0; i < count; i++)
		next[from[i].start >> shift & (RADIX - 1)]++;
	for (size_t digit = 0; digit < RADIX; digit++) {
		total += next[digit];
		next[digit] = total - next[digit];
	}
	for (size_t i = 0; i < count; i++)
		to[next[from[i].start >> shift & (RADIX - 1)]++] = from[i];
}

/* A radix sort, because qsort() would be most of the time that a large binary takes to load. */
void spans_sort(struct spans *spans)
{
	size_t count = spans->all.count;
	struct span *spare = xrealloc(NULL, count * sizeof(*spare));
	u64 differing = 0;

	for (size_t i = 0; i < count; i++)
		differing |= spans->all.items[i].start ^ spans->all.items[0].start;
	for (u32 shift = 0; shift < 64 && differing >> shift; shift += RADIX_BITS) {
		struct span *sorted = spare;

		sort_by_digit(spans->all.items, sorted, count, shift);
		spare = spans->all.items;
		spans->all.items = sorted;
		spans->all.capacity = count;
	}
	free(spare);
}

static const struct span *find(const struct spans *spans, u64 address, bool exact_start)
{
	const struct span *items = spans->all.items, *best = NULL;
	size_t low = 0, high = spans->all.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (size_t i = low;
	     i-- && low - i <= MAX_LOOK_BACK && (!best || items[i].start == best->start);) {
		bool matches = exact_start ? items[i].start == address :
					     address - items[i].start < items[i].size;

		if (matches && (!best || items[i].rank <= best->rank))
			best = &items[i];
	}
	return best;
}

const struct span *spans_find(const struct spans *spans, u64 address)
{
	return find(spans, address, false);
}

const struct span *spans_find_start(const struct spans *spans, u64 address)
{
	return find(spans, address, true);
}
