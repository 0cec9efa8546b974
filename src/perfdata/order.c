#include "perfdata/order.h"

void order_deinit(struct order *order)
{
	array_for_each(waiting, &order->waiting)
		chunk_put(order->chunks, waiting->chunk);
	free(order->waiting.items);
	free(order->spare.items);
}

static size_t end_of_run(const struct waiting_record *items, size_t start, size_t count)
{
	size_t end = MIN(start + 1, count);

	while (end < count && items[end - 1].time <= items[end].time)
		end++;
	return end;
}

static void merge(const struct waiting_record *from, struct waiting_record *to, size_t start,
		  size_t middle, size_t end)
{
	for (size_t at = start, left = start, right = middle; at < end; at++) {
		if (right == end || (left < middle && from[left].time <= from[right].time))
			to[at] = from[left++];
		else
			to[at] = from[right++];
	}
}

/* Each CPU's records are in order already, so merging those runs is far quicker than qsort(). */
static void sort(struct order *order)
{
	size_t count = order->waiting.count;

	while (end_of_run(order->waiting.items, 0, count) < count) {
		array_reserve(&order->spare, count);

		typeof(order->waiting) from = order->waiting;

		for (size_t start = 0, end; start < count; start = end) {
			size_t middle = end_of_run(from.items, start, count);

			end = end_of_run(from.items, middle, count);
			merge(from.items, order->spare.items, start, middle, end);
		}
		order->waiting = order->spare;
		order->waiting.count = count;
		order->spare = from;
	}
}

static int deliver_oldest(struct order *order, u64 until, size_t most)
{
	size_t done = 0;
	int result = 0;

	sort(order);

	struct waiting_record *items = order->waiting.items;

	for (; !result && done < most && items[done].time <= until; done++) {
		result = order->deliver(order->context, items[done].record, items[done].time);
		chunk_put(order->chunks, items[done].chunk);
	}
	order->waiting.count -= done;
	if (done)
		memmove(items, items + done, order->waiting.count * sizeof(*items));
	return result;
}

static size_t waiting_bytes(const struct order *order)
{
	return order->chunks->used * CHUNK_BYTES +
	       2 * order->waiting.count * sizeof(struct waiting_record);
}

int order_add(struct order *order, const struct waiting_record *record)
{
	record->chunk->references++;
	array_push(&order->waiting, *record);
	order->latest = MAX(order->latest, record->time);
	while (waiting_bytes(order) > MAX_WAITING_BYTES && order->waiting.count) {
		if (deliver_oldest(order, UINT64_MAX, (order->waiting.count + 1) / 2))
			return -1;
	}
	return 0;
}

int order_end_round(struct order *order)
{
	u64 until = order->latest_at_mark;

	order->latest_at_mark = order->latest;
	return deliver_oldest(order, until, order->waiting.count);
}

int order_finish(struct order *order)
{
	return deliver_oldest(order, UINT64_MAX, order->waiting.count);
}
