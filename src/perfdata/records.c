#include "perfdata/records.h"

#include <errno.h>
#include <zstd.h>

#include "perfdata/order.h"
#include "perfdata/sample.h"

/* A pipe is read in small steps, so that what perf has sent so far is not kept waiting. */
#define PIPE_STEP (64 * KIB)
#define MAX_TRACING_BYTES (256 * MIB)

struct reader {
	struct record_source *source;
	struct recording *recording;
	struct replay *replay;
	struct chunks chunks;
	struct order order;
	struct window outer, unpacked;
	ZSTD_DCtx *zstd;
};

static ssize_t read_into(struct window *window, const struct record_source *source)
{
	size_t size;
	u8 *room = window_room(window, &size);
	ssize_t got = source->input ?
			      input_read(source->input, room, MIN(size, PIPE_STEP)) :
			      pread(source->fd, room, MIN(size, source->end - source->offset),
				    (off_t)source->offset);

	window->end += MAX(got, 0);
	return got;
}

/* Returns how much it added to the outer window, which is 0 at the end; or -1. */
static ssize_t read_more(struct reader *reader)
{
	struct record_source *source = reader->source;
	ssize_t got = source->can_map ?
			      window_map(&reader->outer, source->fd, source->offset, source->end) :
			      read_into(&reader->outer, source);

	if (got < 0 && !source->input)
		return log_error("cannot read %s: %s", reader->recording->name, strerror(errno));
	source->offset += MAX(got, 0);
	return got;
}

/* Takes the bytes that follow some records without being part of them. `kept` may be NULL. */
static int take_trailer(struct reader *reader, u64 size, struct buffer *kept)
{
	struct window *window = &reader->outer;

	while (size) {
		ssize_t got = window_length(window) ? 1 : read_more(reader);
		size_t part = MIN(size, window_length(window));

		if (got <= 0) {
			reader->source->was_cut = true;
			return (int)got;
		}
		if (kept && part)
			buffer_add(kept, window_bytes(window), part);
		window->start += part;
		size -= part;
	}
	return 0;
}

static int take_tracing_data(struct reader *reader, u32 size)
{
	struct buffer data = {};

	if (size > MAX_TRACING_BYTES)
		return recording_corrupt(reader->recording, "its tracepoint formats claim %u bytes",
					 size);

	int result = take_trailer(reader, size, &data);

	if (!result && !reader->source->was_cut)
		result = recording_add_feature(reader->recording, FEATURE_TRACING_DATA,
					       bytes_of(data.data, data.length));
	free(data.data);
	return result;
}

/*
 * Returns 1 and the next record, 0 if it is not all there yet, or -1. Some of perf's own records
 * have odd sizes. What follows one is moved back over its end, which is no longer needed, so that
 * every record is aligned.
 */
static int next_record(struct reader *reader, struct window *window,
		       const struct perf_event_header **record)
{
	struct perf_event_header header;

	if (window_length(window) < sizeof(header))
		return 0;
	memcpy(&header, window_bytes(window), sizeof(header));
	if (header.size < sizeof(header) ||
	    (header.type < TYPE_FIRST_OF_PERF && header.size % sizeof(u64)))
		return recording_corrupt(
			reader->recording,
			"a record of type %u has the impossible size %u, before byte %lu",
			header.type, header.size,
			reader->source->offset - window_length(&reader->outer) + sizeof(header));
	if (window_length(window) < header.size)
		return 0;

	u8 *start = window_bytes(window), *aligned = start - window->start % sizeof(u64);

	if (aligned != start)
		memmove(aligned, start, header.size);
	window->start += header.size;
	*record = (const void *)aligned;
	return 1;
}

static int deliver(void *replay, const struct perf_event_header *record, u64 time)
{
	return replay_record(replay, record, time);
}

static int take_record(struct reader *reader, struct window *window,
		       const struct perf_event_header *record)
{
	struct recording *recording = reader->recording;

	if (record->type == TYPE_FINISHED_ROUND)
		return order_end_round(&reader->order);
	if (record->type >= TYPE_FIRST_OF_PERF)
		return recording_add_record(recording, record);
	if (!recording->events.count)
		return recording_corrupt(recording, "it has records before it describes any event");

	const struct recorded_event *event =
		record_event(recording, record) ?: recording->events.items[0];
	u64 time = record_time(&event->attr, record);

	if (time == UINT64_MAX)
		time = 0;
	replay_foresee(reader->replay, record);
	/* Where only samples have times, sorting them would part them from their mappings. */
	if (!time || !event->attr.sample_id_all)
		return replay_record(reader->replay, record, time);
	return order_add(
		&reader->order,
		&(struct waiting_record){ .time = time, .record = record, .chunk = window->chunk });
}

/* All compressed records form one stream, and a record in it may begin in one and end in another.
 */
static int unpack(struct reader *reader, const struct perf_event_header *packed)
{
	struct bytes body = record_body(packed);

	if (packed->type == TYPE_COMPRESSED2)
		body = bytes_part(&body, bytes_u64(&body));
	if (body.failed)
		return recording_corrupt(reader->recording, "a compressed record is too short");
	reader->zstd = reader->zstd ?: ZSTD_createDCtx();
	if (!reader->zstd)
		return log_error("cannot read %s: out of memory", reader->recording->name);

	ZSTD_inBuffer from = { .src = body.next, .size = bytes_left(&body) };
	ZSTD_outBuffer to = {};

	while (from.pos < from.size || to.pos == to.size) {
		const struct perf_event_header *record;
		int found;

		to.dst = window_room(&reader->unpacked, &to.size);
		to.pos = 0;

		size_t result = ZSTD_decompressStream(reader->zstd, &to, &from);

		if (ZSTD_isError(result))
			return recording_corrupt(reader->recording, "its compressed records: %s",
						 ZSTD_getErrorName(result));
		reader->unpacked.end += to.pos;
		while ((found = next_record(reader, &reader->unpacked, &record)) > 0) {
			if (take_record(reader, &reader->unpacked, record))
				return -1;
		}
		if (found < 0)
			return -1;
	}
	return 0;
}

static int take_outer_record(struct reader *reader, const struct perf_event_header *record)
{
	struct bytes body = record_body(record);

	switch (record->type) {
	case TYPE_COMPRESSED:
	case TYPE_COMPRESSED2:
		return unpack(reader, record);
	case TYPE_TRACING_DATA:
		return take_tracing_data(reader, bytes_u32(&body));
	case TYPE_AUXTRACE:
		return recording_add_record(reader->recording, record) ?:
			       take_trailer(reader, bytes_u64(&body), NULL);
	default:
		return take_record(reader, &reader->outer, record);
	}
}

/* After a crash, a file may end in blocks that were never written. */
static bool is_at_unwritten_end(const struct reader *reader)
{
	static const struct perf_event_header zeros;

	return reader->source->is_unfinished && window_length(&reader->outer) >= sizeof(zeros) &&
	       !memcmp(window_bytes(&reader->outer), &zeros, sizeof(zeros));
}

static int read_all(struct reader *reader, const struct sink *sink)
{
	while (!sink->is_closed && !is_at_unwritten_end(reader)) {
		const struct perf_event_header *record = NULL;
		int found = next_record(reader, &reader->outer, &record);

		if (found < 0 || (found && take_outer_record(reader, record)))
			return -1;

		ssize_t got = found ? 1 : read_more(reader);

		if (got < 0)
			return -1;
		if (!got) {
			reader->source->was_cut |=
				window_length(&reader->outer) || window_length(&reader->unpacked);
			break;
		}
	}
	return sink->is_closed ? 0 : order_finish(&reader->order);
}

int records_read(struct record_source *source, struct recording *recording, struct catalog *catalog,
		 struct sink *sink)
{
	struct replay *replay = replay_create(recording, catalog, sink);
	struct reader reader = {
		.source = source,
		.recording = recording,
		.replay = replay,
		.order = { .chunks = &reader.chunks, .deliver = deliver, .context = replay },
		.outer.chunks = &reader.chunks,
		.unpacked.chunks = &reader.chunks,
	};
	int result = read_all(&reader, sink);

	if (!result)
		replay_finish(replay);
	replay_destroy(replay);
	order_deinit(&reader.order);
	window_deinit(&reader.outer);
	window_deinit(&reader.unpacked);
	chunks_deinit(&reader.chunks);
	ZSTD_freeDCtx(reader.zstd);
	return result;
}
