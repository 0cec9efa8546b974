#include "capture/stretch.h"

#include "base/alloc.h"
#include "capture/backlog.h"

/* Sweeps come twice a second, and every other one makes a part. */
#define MIN_PART_NS (900 * NS_PER_MS)

struct stretch {
	u64 since, reported_until, heard_at;
	bool has_ended;
	/* The record of its start. It is unwound only if the stretch turns out long enough. */
	struct buffer record;
};

static const struct off_cpu_payload *payload_of(const struct record *record)
{
	return (const void *)(record + 1);
}

static void begin(struct stretch *stretch, const struct record *record)
{
	stretch->since = stretch->reported_until = payload_of(record)->since;
	stretch->has_ended = false;
	stretch->record.length = 0;
	record_copy(&stretch->record, record);
}

const struct record *stretches_update(struct stretches *stretches, const struct record *record,
				      bool is_last)
{
	struct stretch *stretch = table_get(&stretches->by_tid, record->tid);
	u64 since = payload_of(record)->since, until = payload_of(record)->until;

	if (!stretch)
		table_put(&stretches->by_tid, record->tid, stretch = xcalloc(1, sizeof(*stretch)));
	stretch->heard_at = record->time;
	if (since > stretch->since)
		begin(stretch, record);
	/* A sweep can see a stretch just as it ends. */
	if (record->kind == RECORD_OFF_CPU_START || since < stretch->since || stretch->has_ended)
		return NULL;
	stretch->has_ended = record->kind == RECORD_OFF_CPU_END;
	if (until <= stretch->reported_until + (stretch->has_ended || is_last ? 0 : MIN_PART_NS))
		return NULL;

	struct record *sample = (struct record *)stretch->record.data;

	sample->kind = RECORD_SAMPLE;
	sample->time = record->time;
	sample->period = until - stretch->reported_until;
	sample->cgroup_id = payload_of(record)->cgroup_id;
	sample->code_pages = record->code_pages;
	sample->cpu = payload_of(record)->cpu;
	memcpy(sample->comm, record->comm, sizeof(sample->comm));
	stretch->reported_until = until;
	return sample;
}

static void destroy_stretch(void *value)
{
	struct stretch *stretch = value;

	free(stretch->record.data);
	free(stretch);
}

static bool drop_if_silent(void *value, void *time)
{
	if (((struct stretch *)value)->heard_at >= *(u64 *)time)
		return false;
	destroy_stretch(value);
	return true;
}

void stretches_forget(struct stretches *stretches, u64 time)
{
	table_prune(&stretches->by_tid, drop_if_silent, &time);
}

void stretches_deinit(struct stretches *stretches)
{
	table_clear(&stretches->by_tid, destroy_stretch);
}
