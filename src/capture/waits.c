#include "capture/waits.h"

#include "base/alloc.h"

/* Sweeps come twice a second, and every other one makes a piece. */
#define MIN_PIECE_NS (900 * NS_PER_MS)

struct wait {
	u64 since, heard_at;
	u64 reported[WAIT_PARTS];
	bool has_ended;
	/* Records with a stack or a statement. They are unwound only if the wait is kept. */
	struct buffer context, waker;
};

static struct off_cpu_payload *payload_of(const struct record *record)
{
	return (void *)(record + 1);
}

static u64 sum_of(const u64 parts[WAIT_PARTS])
{
	return parts[PART_ASLEEP] + parts[PART_THROTTLED] + parts[PART_RUNNABLE];
}

static struct wait *wait_of(struct waits *waits, u32 tid, u64 now)
{
	struct wait *wait = table_get(&waits->by_tid, tid);

	if (!wait)
		table_put(&waits->by_tid, tid, wait = xcalloc(1, sizeof(*wait)));
	wait->heard_at = now;
	return wait;
}

static void keep(struct buffer *kept, const struct record *record)
{
	kept->length = 0;
	record_copy(kept, record);
}

static void add_waker(const struct wait *wait, const struct record *sleep, struct batch *batch)
{
	const struct record *waker = (const void *)wait->waker.data;

	if (wait->waker.length &&
	    ((const struct waker_payload *)(waker + 1))->time == payload_of(sleep)->waker.time)
		record_copy(&batch->records, waker);
}

/* Adds a copy of `record`, with the wait's stack and statement. */
static struct record *add_sample(const struct wait *wait, const struct record *record,
				 struct batch *batch)
{
	if (!wait->context.length)
		return batch_borrow(batch, record);

	struct record *sample = record_copy(&batch->records, (const void *)wait->context.data);

	sample->code_pages = record->code_pages;
	memcpy(sample->comm, record->comm, sizeof(sample->comm));
	*payload_of(sample) = *payload_of(record);
	return sample;
}

static void add_parts(const struct waits *waits, struct wait *wait, const struct record *record,
		      struct batch *batch, u64 time)
{
	const struct off_cpu_payload *payload = payload_of(record);
	u64 at = payload->since + sum_of(wait->reported);
	u64 end = payload->since + sum_of((const u64 *)payload->lengths);

	for (u32 part = 0; part < WAIT_PARTS && at < end; part++) {
		u64 length = payload->lengths[part];
		/* A sweep's view of a quota's hold can differ from the last word. */
		u64 piece = MIN(length - MIN(length, wait->reported[part]), end - at);
		u64 scale = payload->is_drawn ? payload->scales[part] : WHOLE_SCALE;

		/* It may yet grow long enough. */
		if (piece && length < waits->min_block_ns && at + piece == end)
			return;
		at += piece;
		wait->reported[part] += piece;
		if (!piece || !scale || length < waits->min_block_ns)
			continue;
		if (part == PART_ASLEEP)
			add_waker(wait, record, batch);

		struct record *sample = add_sample(wait, record, batch);

		sample->kind = RECORD_SAMPLE;
		sample->time = time;
		sample->period = (u64)((unsigned __int128)piece * scale / WHOLE_SCALE);
		sample->cgroup_id = payload->cgroup_id;
		sample->cpu = payload->cpu;
		payload_of(sample)->part = part;
		payload_of(sample)->since = at - piece;
		payload_of(sample)->lengths[part] = piece;
	}
}

static bool is_due(const struct waits *waits, const struct wait *wait, const struct record *record)
{
	if (record->kind == RECORD_WAIT_START)
		return false;
	if (record->kind == RECORD_WAIT_END || waits->is_finishing)
		return true;
	return !waits->are_whole && sum_of((const u64 *)payload_of(record)->lengths) >
					    sum_of(wait->reported) + MIN_PIECE_NS;
}

void waits_update(struct waits *waits, const struct record *record, struct batch *batch, u64 time)
{
	if (record->kind == RECORD_WAKER) {
		u32 sleeper = ((const struct waker_payload *)(record + 1))->sleeper_tid;

		keep(&wait_of(waits, sleeper, time)->waker, record);
		return;
	}

	struct wait *wait = wait_of(waits, record->tid, time);
	u64 since = payload_of(record)->since;

	if (since > wait->since) {
		wait->since = since;
		wait->has_ended = false;
		wait->context.length = 0;
		memset(wait->reported, 0, sizeof(wait->reported));
	}
	/* A sweep can see a wait just as it ends. */
	if (since < wait->since || wait->has_ended)
		return;
	wait->has_ended = record->kind == RECORD_WAIT_END;
	if (!wait->has_ended && (record->has_stack || record->has_statement))
		keep(&wait->context, record);
	if (is_due(waits, wait, record))
		add_parts(waits, wait, record, batch, time);
}

static void destroy_wait(void *value)
{
	struct wait *wait = value;

	free(wait->context.data);
	free(wait->waker.data);
	free(wait);
}

static bool drop_if_silent(void *value, void *time)
{
	if (((struct wait *)value)->heard_at >= *(u64 *)time)
		return false;
	destroy_wait(value);
	return true;
}

void waits_forget(struct waits *waits, u64 time)
{
	table_prune(&waits->by_tid, drop_if_silent, &time);
}

void waits_deinit(struct waits *waits)
{
	table_clear(&waits->by_tid, destroy_wait);
}
