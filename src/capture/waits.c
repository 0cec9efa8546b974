#include "capture/waits.h"

#include "base/alloc.h"
#include "capture/backlog.h"

/* Sweeps come twice a second, and every other one makes a part. */
#define MIN_PART_NS (900 * NS_PER_MS)

struct wait {
	u64 since, reported_until, heard_at;
	bool has_ended;
	/* The record of its start. It is unwound only if the wait turns out long enough. */
	struct buffer record;
};

static const struct off_cpu_payload *payload_of(const struct record *record)
{
	return (const void *)(record + 1);
}

static void begin(struct wait *wait, const struct record *record)
{
	wait->since = wait->reported_until = payload_of(record)->since;
	wait->has_ended = false;
	wait->record.length = 0;
	record_copy(&wait->record, record);
}

const struct record *waits_update(struct waits *waits, const struct record *record, bool is_last)
{
	struct wait *wait = table_get(&waits->by_tid, record->tid);
	u64 since = payload_of(record)->since, until = payload_of(record)->until;

	if (!wait)
		table_put(&waits->by_tid, record->tid, wait = xcalloc(1, sizeof(*wait)));
	wait->heard_at = record->time;
	if (since > wait->since)
		begin(wait, record);
	/* A sweep can see a wait just as it ends. */
	if (record->kind == RECORD_OFF_CPU_START || since < wait->since || wait->has_ended)
		return NULL;
	wait->has_ended = record->kind == RECORD_OFF_CPU_END;
	if (until <= wait->reported_until + (wait->has_ended || is_last ? 0 : MIN_PART_NS))
		return NULL;

	struct record *sample = (struct record *)wait->record.data;

	sample->kind = RECORD_SAMPLE;
	sample->time = record->time;
	sample->period = until - wait->reported_until;
	sample->cgroup_id = payload_of(record)->cgroup_id;
	sample->code_pages = record->code_pages;
	sample->cpu = payload_of(record)->cpu;
	memcpy(sample->comm, record->comm, sizeof(sample->comm));
	wait->reported_until = until;
	return sample;
}

static void destroy_wait(void *value)
{
	struct wait *wait = value;

	free(wait->record.data);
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
