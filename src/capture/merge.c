/* libbpf's reader offers only a callback for each ring in turn, and merging needs to peek. */
#include "capture/merge.h"

#include <linux/bpf.h>

/* A running program finishes its record within microseconds. */
#define BUSY_SPINS 20000

/* Sets `head` to the next record, or to NULL. Returns false if that is still being written. */
static bool peek(struct ring *ring)
{
	ring->head = NULL;
	for (u32 spins = 0; ring->position < ring->known_end;) {
		const u8 *header = ring->data + (ring->position & (ring->size - 1));
		u32 length = __atomic_load_n((const u32 *)header, __ATOMIC_ACQUIRE);

		if (length & BPF_RINGBUF_BUSY_BIT) {
			if (++spins == BUSY_SPINS)
				return false;
			continue;
		}
		ring->head_size =
			roundup((length & ~BPF_RINGBUF_DISCARD_BIT) + BPF_RINGBUF_HDR_SZ, 8);
		if (!(length & BPF_RINGBUF_DISCARD_BIT)) {
			ring->head = (const struct record *)(header + BPF_RINGBUF_HDR_SZ);
			break;
		}
		ring->position += ring->head_size;
	}
	return true;
}

static u64 head_time(const struct ring *ring)
{
	return ring->head ? ring->head->time : UINT64_MAX;
}

static void sift_down(struct ring **heap, size_t count, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		struct ring *parent = heap[at];

		child += child + 1 < count && head_time(heap[child + 1]) < head_time(heap[child]);
		if (head_time(parent) <= head_time(heap[child]))
			break;
		heap[at] = heap[child];
		heap[child] = parent;
	}
}

static enum merge_result merge_heap(struct ring **heap, size_t count, u64 horizon,
				    record_handler *handle, void *context)
{
	for (bool wants_more = true; heap[0]->head && heap[0]->head->time <= horizon;) {
		struct ring *ring = heap[0];

		if (!wants_more)
			return MERGE_MORE;
		/* The writer's CPU still holds these lines. */
		__builtin_prefetch((const char *)ring->head + 1024);
		wants_more = handle(context, ring->head);
		ring->position += ring->head_size;
		if (!peek(ring))
			return MERGE_BLOCKED;
		sift_down(heap, count, 0);
	}
	return MERGE_REACHED;
}

enum merge_result merge_rings(struct ring **rings, size_t count, u64 horizon,
			      record_handler *handle, void *context)
{
	for (size_t i = 0; i < count; i++) {
		rings[i]->known_end = __atomic_load_n(rings[i]->producer, __ATOMIC_ACQUIRE);
		if (!peek(rings[i]))
			return MERGE_BLOCKED;
	}
	for (size_t i = count / 2; i--;)
		sift_down(rings, count, i);
	return count ? merge_heap(rings, count, horizon, handle, context) : MERGE_REACHED;
}

void merge_release(struct ring **rings, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (*rings[i]->consumer != rings[i]->position)
			__atomic_store_n(rings[i]->consumer, rings[i]->position, __ATOMIC_RELEASE);
	}
}
