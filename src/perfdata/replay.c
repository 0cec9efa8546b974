#include "perfdata/replay.h"

#include "event/fields.h"
#include "perfdata/changes.h"
#include "perfdata/describe.h"
#include "perfdata/stack.h"
#include "resolve/resolver.h"

/* More than any record can hold, so that only the recording limits a stack. */
#define MAX_FRAMES 65536
#define MAX_OPEN_FILES 256
#define RECORDS_PER_SWEEP 65536

struct replay {
	struct sink resolved; /* what the resolver feeds */
	struct recording *recording;
	struct catalog *catalog;
	struct sink *sink;
	struct machine machine;
	struct resolver *resolver;

	struct table deferred;	  /* see stack_build() */
	struct table last_counts; /* by id, and for an inherited event by thread */
	u64 records;
	bool lost_records;

	/* Of the sample that is being resolved. */
	struct recorded_event *event;
	u64 time;
	bool has_stack;
	struct recorded_stack stack;
	struct decoded_fields fields;
	struct place in_guest;
	struct sample_payload access; /* last, as its end is open */
};

/* The resolver treats all events alike, and its clock cannot follow a record that comes late. */
static void finish_sample(struct sink *resolved, const struct sample *unfinished)
{
	struct replay *replay = (struct replay *)resolved;
	struct recorded_event *event = replay->event;
	struct sample sample = *unfinished;

	if (!event->label)
		event->label = catalog_event_of_sample(replay->catalog, event->name,
						       &event->raw.label.unit, &sample);
	sample.event = event->label;
	sample.time = replay->time + replay->recording->wall_offset;
	if (!replay->has_stack) {
		sample.stack_end = STACK_NOT_TAKEN;
		sample.depth = 0;
	} else if (sample.stack_end == STACK_BROKEN && replay->stack.raw.is_chain &&
		   stack_reaches_start(&sample)) {
		sample.stack_end = replay->stack.raw.kernel_is_cut ? STACK_TRUNCATED : STACK_ROOT;
	}
	replay->sink->sample(replay->sink, &sample);
}

struct replay *replay_create(struct recording *recording, struct catalog *catalog,
			     struct sink *sink)
{
	struct replay *replay = xcalloc(1, sizeof(*replay));

	replay->resolved.sample = finish_sample;
	replay->recording = recording;
	replay->catalog = catalog;
	replay->sink = sink;
	replay->in_guest.dso = "[guest]";
	machine_init(&replay->machine, recording);
	return replay;
}

void replay_destroy(struct replay *replay)
{
	resolver_destroy(replay->resolver);
	machine_deinit(&replay->machine);
	table_clear(&replay->deferred, NULL);
	table_clear(&replay->last_counts, free);
	fields_deinit(&replay->fields);
	free(replay);
}

/* Not before the first record, since in a pipe the events come as records too. */
static void start_resolver(struct replay *replay)
{
	struct resolver_options options = { .max_frames = MAX_FRAMES,
					    .follows_forks = true,
					    .max_open_files = MAX_OPEN_FILES };

	array_for_each(each, &replay->recording->events) {
		const struct recorded_event *event = *each;
		u64 type = event->attr.sample_type;

		if (event_has_stacks(event) || event_is_off_cpu(event))
			options.stack_mode = STACKS_COPY;
		options.cgroups |= (type & PERF_SAMPLE_CGROUP) != 0;
		options.keeps_data |= (type & PERF_SAMPLE_ADDR) != 0;
	}
	replay->resolver = resolver_create(&options, &replay->machine.host, &replay->resolved);
}

static struct recorded_event *described(struct replay *replay, struct recorded_event *event)
{
	if (!event->is_described)
		describe_event(replay->recording, event);
	return event;
}

/* A guest's addresses mean nothing in the host's mappings, so the resolver must not see them. */
static void pass_guest_sample(struct replay *replay, const struct raw_sample *raw)
{
	const struct sample sample = { .period = raw->period,
				       .pid = raw->pid,
				       .tid = raw->tid,
				       .cpu = raw->cpu,
				       .comm = raw->comm,
				       .leaf = { .ip = raw->ip, .place = &replay->in_guest } };

	replay->recording->omitted[OMITTED_GUESTS]++;
	replay->has_stack = false;
	finish_sample(&replay->resolved, &sample);
}

static void resolve(struct replay *replay, struct recorded_event *event, struct raw_sample *raw,
		    u16 misc)
{
	struct raw_sink *input = resolver_input(replay->resolver);
	u16 mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct raw_event as_sampled = described(replay, event)->raw;

	replay->event = event;
	/* Skid is undone by the names of functions. With none, the callers would be dropped. */
	if (as_sampled.may_skid && raw->stack && is_kernel_address(raw->ip))
		as_sampled.may_skid = recorded_kernel_has_names(&replay->machine.kernel);
	raw->event = &as_sampled;
	if (mode > PERF_RECORD_MISC_USER)
		pass_guest_sample(replay, raw);
	else
		input->sample(input, raw);
	raw->event = NULL;
}

/* Each count that a sample carries makes a sample of its own event, weighted by its growth. */
static void resolve_counts(struct replay *replay, const struct recorded_event *leader,
			   struct recorded_sample *sample, struct raw_sample *raw, u16 misc)
{
	bool has_fields = raw->has_fields;
	u32 field_count = raw->field_count;

	for (u64 i = 0; i < sample->count_count; i++) {
		u64 id, count = sample_next_count(&sample->counts, &leader->attr, &id);
		struct recorded_event *event = table_get(&replay->recording->events_by_id, id);
		u64 key = leader->attr.inherit ? id ^ (u64)sample->tid << 40 : id;
		u64 *last = table_get(&replay->last_counts, key);

		if (!event) {
			replay->recording->omitted[OMITTED_STRAYS]++;
			continue;
		}
		if (!last) {
			last = xcalloc(1, sizeof(*last));
			table_put(&replay->last_counts, key, last);
		}
		/* A thread that has taken over another's id counts from 0. */
		raw->period = count >= *last ? count - *last : count;
		*last = count;
		raw->has_fields = has_fields && event == leader;
		raw->field_count = raw->has_fields ? field_count : 0;
		if (raw->period)
			resolve(replay, event, raw, misc);
	}
}

static void add_fields(struct replay *replay, const struct recorded_event *event,
		       const struct recorded_sample *sample, struct raw_sample *raw)
{
	if (event->attr.type != PERF_TYPE_TRACEPOINT || !bytes_left(&sample->raw))
		return;
	if (!event->has_format) {
		replay->recording->omitted[OMITTED_FIELDS]++;
		return;
	}
	fields_decode(&replay->fields, &event->tracepoint, sample->raw.next,
		      bytes_left(&sample->raw));
	raw->has_fields = true;
	raw->fields = replay->fields.fields.items;
	raw->field_count = replay->fields.fields.count;
}

static int replay_sample(struct replay *replay, const struct perf_event_header *record)
{
	struct recording *recording = replay->recording;
	struct recorded_event *event = record_event(recording, record);
	struct recorded_sample sample;

	if (!event) {
		recording->omitted[OMITTED_STRAYS]++;
		return 0;
	}
	if (!sample_parse(&sample, &described(replay, event)->attr, record) ||
	    (event->is_off_cpu && !sample_unpack_off_cpu(&sample)))
		return recording_corrupt(recording, "a sample of %s is too short", event->name);

	struct raw_sample raw = {
		.time = replay->machine.time,
		.ip = sample.ip,
		.period = sample.period,
		.pid = sample.pid,
		.tid = sample.tid,
		.cpu = sample.cpu,
		.comm = threads_get(&replay->machine.threads, sample.pid, sample.tid)->comm,
		.cgroup_id = sample.cgroup_id,
		.access = &replay->access,
	};

	replay->time = sample.time < OFF_CPU_TOTALS_TIME ? sample.time : raw.time;
	replay->access.address = sample.address;
	replay->access.data_source = sample.data_source;
	replay->access.latency = sample.weight;
	replay->has_stack = event_has_stacks(event) || sample.chain_length;
	if (replay->has_stack &&
	    stack_build(&replay->stack, recording, event, &sample, &replay->deferred))
		raw.stack = &replay->stack.raw;
	add_fields(replay, event, &sample, &raw);
	recording->omitted[OMITTED_BRANCHES] += sample.has_branches;
	if (sample.count_count && event->attr.read_format & PERF_FORMAT_ID)
		resolve_counts(replay, event, &sample, &raw, record->misc);
	else
		resolve(replay, event, &raw, record->misc);
	return 0;
}

/* Events share a buffer, and its losses are put down to whichever next writes to it. */
static struct recorded_event *loser(const struct recording *recording, struct recorded_event *named)
{
	if (named && !event_is_dummy(named))
		return named;
	array_for_each(event, &recording->events) {
		if (!event_is_dummy(*event))
			return *event;
	}
	return recording->events.items[0];
}

static void pass_loss(struct replay *replay, struct recorded_event *event, u64 count)
{
	if (!count)
		return;

	const struct loss loss = {
		.time = replay->machine.time + replay->recording->wall_offset,
		.event = event->label ?:
					catalog_event_of_loss(replay->catalog,
							      described(replay, event)->name),
		.count = count,
	};

	replay->sink->loss(replay->sink, &loss);
}

static bool replay_loss(struct replay *replay, const struct perf_event_header *record, u64 time)
{
	struct recording *recording = replay->recording;
	struct bytes body = record_body(record);
	bool is_of_buffer = record->type == PERF_RECORD_LOST;
	struct recorded_event *event = loser(
		recording, is_of_buffer ? table_get(&recording->events_by_id, bytes_u64(&body)) :
					  record_event(recording, record));
	u64 count = bytes_u64(&body);

	if (is_of_buffer) {
		replay->lost_records = true;
		event->lost += count;
		pass_loss(replay, event, count);
	} else if (record->misc & MISC_DROPPED_BY_FILTER) {
		return true;
	} else if (!time && event->attr.read_format & READ_FORMAT_LOST) {
		event->lost_in_all += count;
	} else {
		pass_loss(replay, event, count);
	}
	return !body.failed;
}

static u64 cookie_of(const struct perf_event_header *record)
{
	struct bytes body = record_body(record);

	return bytes_u64(&body);
}

void replay_foresee(struct replay *replay, const struct perf_event_header *record)
{
	if (record->type == TYPE_CALLCHAIN_DEFERRED)
		table_put(&replay->deferred, cookie_of(record), (void *)record);
}

static void advance(struct replay *replay, u64 time)
{
	struct machine *machine = &replay->machine;

	if (!replay->resolver)
		start_resolver(replay);
	replay->recording->omitted[OMITTED_ORDER] += time && time < machine->time;
	if (time < OFF_CPU_TOTALS_TIME)
		machine->time = MAX(machine->time, time);
	/* A sweep visits every thread, so where there are many it is rarer. */
	if (++replay->records < MAX(RECORDS_PER_SWEEP, machine->threads.by_tid.count))
		return;
	replay->records = 0;
	resolver_reach(replay->resolver, machine->time);
	threads_forget_exited(&machine->threads, machine->time);
}

int replay_record(struct replay *replay, const struct perf_event_header *record, u64 time)
{
	struct recording *recording = replay->recording;
	const struct perf_event_attr *attr = &recording->events.items[0]->attr;
	bool is_whole = true;

	advance(replay, time);
	if (record->type == PERF_RECORD_SAMPLE)
		return replay_sample(replay, record);
	if (record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES) {
		is_whole = replay_loss(replay, record, time);
	} else if (record->type == TYPE_CALLCHAIN_DEFERRED) {
		table_remove(&replay->deferred, cookie_of(record));
	} else if (record->type && record->type < TYPE_CALLCHAIN_DEFERRED) {
		bool has_times = attr->sample_id_all && attr->sample_type & PERF_SAMPLE_TIME;

		is_whole = changes_apply(&replay->machine, resolver_input(replay->resolver), record,
					 has_times && !time);
	} else if (!recording->omitted[OMITTED_RECORDS]++) {
		recording->first_unknown_type = record->type;
	}
	return is_whole ? 0 :
			  recording_corrupt(recording, "a record of type %u is too short",
					    record->type);
}

/* The kernel tells of a loss only with the next record, so perf's closing count may be higher. */
static void pass_untold_losses(struct replay *replay)
{
	u64 told = 0, in_all = 0;

	array_for_each(event, &replay->recording->events) {
		told += (*event)->lost;
		in_all += (*event)->lost_in_all;
	}
	array_for_each(each, &replay->recording->events) {
		struct recorded_event *event = *each;

		if (in_all <= told || event->lost_in_all <= event->lost)
			continue;

		u64 untold = MIN(event->lost_in_all - event->lost, in_all - told);

		pass_loss(replay, event, untold);
		told += untold;
	}
}

void replay_finish(struct replay *replay)
{
	pass_untold_losses(replay);
	if (replay->lost_records)
		log_note(
			"%s: perf's buffer overflowed, so mappings may be missing as well as samples",
			replay->recording->name);
	machine_report(&replay->machine);
	if (replay->resolver)
		resolver_print_hints(replay->resolver);
}
