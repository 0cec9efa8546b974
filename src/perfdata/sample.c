#include "perfdata/sample.h"

#include "model/sample.h"

#define BRANCH_WORDS 3
#define TIME_FORMATS (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

static u32 count_bits(u64 bits)
{
	u32 count = 0;

	for (; bits; bits &= bits - 1)
		count++;
	return count;
}

static u64 word_if(struct bytes *bytes, u64 is_present)
{
	return is_present ? bytes_u64(bytes) : 0;
}

static void take_counts(struct recorded_sample *sample, u64 format, struct bytes *bytes)
{
	u64 words = 1 + count_bits(format & (PERF_FORMAT_ID | READ_FORMAT_LOST));
	u64 times = count_bits(format & TIME_FORMATS);

	sample->count_count = 1;
	if (format & PERF_FORMAT_GROUP) {
		sample->count_count = bytes_u64(bytes);
		bytes_skip_words(bytes, times);
		words *= MIN(sample->count_count, UINT16_MAX);
	} else {
		words += times;
	}
	sample->counts = bytes_part(bytes, words * sizeof(u64));
}

u64 sample_next_count(struct bytes *counts, const struct perf_event_attr *attr, u64 *id)
{
	u64 value = bytes_u64(counts);

	if (!(attr->read_format & PERF_FORMAT_GROUP))
		bytes_skip_words(counts, count_bits(attr->read_format & TIME_FORMATS));
	*id = word_if(counts, attr->read_format & PERF_FORMAT_ID);
	word_if(counts, attr->read_format & READ_FORMAT_LOST);
	return value;
}

static bool skip_branches(u64 type, struct bytes *bytes)
{
	u64 count = bytes_u64(bytes);

	word_if(bytes, type & PERF_SAMPLE_BRANCH_HW_INDEX);
	bytes_skip_words(bytes,
			 MIN(count, UINT16_MAX) * (BRANCH_WORDS + !!(type & BRANCH_COUNTERS)));
	return count;
}

static void take_start(struct recorded_sample *sample, const struct perf_event_attr *attr,
		       struct bytes *bytes)
{
	u64 type = attr->sample_type;

	word_if(bytes, type & PERF_SAMPLE_IDENTIFIER);
	sample->ip = word_if(bytes, type & PERF_SAMPLE_IP);
	if (type & PERF_SAMPLE_TID) {
		sample->pid = bytes_u32(bytes);
		sample->tid = bytes_u32(bytes);
	}
	sample->time = word_if(bytes, type & PERF_SAMPLE_TIME);
	sample->address = word_if(bytes, type & PERF_SAMPLE_ADDR);
	word_if(bytes, type & PERF_SAMPLE_ID);
	word_if(bytes, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU)
		sample->cpu = (u32)bytes_u64(bytes);
	if (type & PERF_SAMPLE_PERIOD)
		sample->period = bytes_u64(bytes);
	else
		sample->period = attr->freq ? 1 : attr->sample_period;
	if (type & PERF_SAMPLE_READ)
		take_counts(sample, attr->read_format, bytes);
	if (type & PERF_SAMPLE_CALLCHAIN) {
		sample->chain_length = bytes_u64(bytes);
		sample->chain = bytes_skip_words(bytes, sample->chain_length);
	}
	if (type & PERF_SAMPLE_RAW) {
		sample->raw = bytes_part(bytes, bytes_u32(bytes));
		bytes_skip(bytes, bytes_left(bytes) % sizeof(u64));
	}
	if (type & PERF_SAMPLE_BRANCH_STACK)
		sample->has_branches = skip_branches(attr->branch_sample_type, bytes);
}

/* Returns the ABI. What follows registers of an unknown one cannot be found. */
static u64 take_registers(struct recorded_sample *sample, u64 mask, struct bytes *bytes,
			  const u64 **registers)
{
	u64 abi = bytes_u64(bytes);

	*registers = abi ? bytes_skip_words(bytes, count_bits(mask)) : NULL;
	sample->has_unknown_registers = abi > PERF_SAMPLE_REGS_ABI_64;
	return abi;
}

static void take_stack(struct recorded_sample *sample, struct bytes *bytes)
{
	u64 room = bytes_u64(bytes);
	struct bytes copy = bytes_part(bytes, room);

	sample->stack = bytes_part(&copy, word_if(bytes, room));
	bytes->failed |= copy.failed;
}

static void take_rest(struct recorded_sample *sample, const struct perf_event_attr *attr,
		      struct bytes *bytes)
{
	u64 type = attr->sample_type;
	const u64 *at_interrupt;

	if (type & PERF_SAMPLE_REGS_USER)
		sample->register_abi =
			take_registers(sample, attr->sample_regs_user, bytes, &sample->registers);
	if (sample->has_unknown_registers)
		return;
	if (type & PERF_SAMPLE_STACK_USER)
		take_stack(sample, bytes);
	sample->weight = word_if(bytes, type & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT));
	sample->data_source = word_if(bytes, type & PERF_SAMPLE_DATA_SRC);
	word_if(bytes, type & PERF_SAMPLE_TRANSACTION);
	if (type & PERF_SAMPLE_REGS_INTR)
		take_registers(sample, attr->sample_regs_intr, bytes, &at_interrupt);
	if (sample->has_unknown_registers)
		return;
	word_if(bytes, type & PERF_SAMPLE_PHYS_ADDR);
	sample->cgroup_id = word_if(bytes, type & PERF_SAMPLE_CGROUP);
	word_if(bytes, type & PERF_SAMPLE_DATA_PAGE_SIZE);
	word_if(bytes, type & PERF_SAMPLE_CODE_PAGE_SIZE);
	bytes_skip(bytes, word_if(bytes, type & PERF_SAMPLE_AUX));
}

bool sample_parse(struct recorded_sample *sample, const struct perf_event_attr *attr,
		  const struct perf_event_header *record)
{
	struct bytes bytes = record_body(record);

	*sample = (struct recorded_sample){ .pid = UINT32_MAX,
					    .tid = UINT32_MAX,
					    .cpu = CPU_UNKNOWN };
	take_start(sample, attr, &bytes);
	take_rest(sample, attr, &bytes);
	return !bytes.failed;
}

bool sample_unpack_off_cpu(struct recorded_sample *sample)
{
	struct bytes *raw = &sample->raw;

	if (!bytes_left(raw))
		return true;
	sample->pid = bytes_u32(raw);
	sample->tid = bytes_u32(raw);
	sample->period = bytes_u64(raw);
	sample->chain_length = bytes_u64(raw);

	const void *chain = bytes_skip_words(raw, sample->chain_length);

	sample->cgroup_id = bytes_u64(raw);
	if (raw->failed)
		return false;
	/* Raw data follows a 32-bit size. The words are moved over it, so that they are aligned. */
	sample->chain =
		memmove((u8 *)chain - sizeof(u32), chain, sample->chain_length * sizeof(u64));
	sample->ip = sample->chain_length > 1 ? sample->chain[1] : 0;
	return true;
}

/*
 * `before` are the parts that precede a word in a sample, and `after` those that follow it at the
 * end of any other record.
 */
static u64 find_word(const struct perf_event_header *record, u64 before, u64 after)
{
	const u64 *words = (const u64 *)(record + 1);
	size_t count = (record->size - sizeof(*record)) / sizeof(u64);
	size_t index = record->type == PERF_RECORD_SAMPLE ? count_bits(before) :
							    count - 1 - count_bits(after);

	return index < count ? words[index] : 0;
}

static bool has_part(const struct perf_event_attr *attr, const struct perf_event_header *record,
		     u64 part)
{
	return attr->sample_type & part &&
	       (record->type == PERF_RECORD_SAMPLE || attr->sample_id_all);
}

/* perf sees to it that all events have their id in the same place. */
struct recorded_event *record_event(const struct recording *recording,
				    const struct perf_event_header *record)
{
	struct recorded_event *first = recording->events.items[0];
	u64 type = first->attr.sample_type;

	if (recording->events.count == 1 ||
	    !has_part(&first->attr, record, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID))
		return first;
	if (type & PERF_SAMPLE_IDENTIFIER)
		type = 0;

	u64 id = find_word(
		record,
		type & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR),
		type & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));

	/* What perf makes up, for processes that were already running, has no id. */
	return id ? table_get(&recording->events_by_id, id) : first;
}

u64 record_time(const struct perf_event_attr *attr, const struct perf_event_header *record)
{
	u64 type = attr->sample_type;

	if (!has_part(attr, record, PERF_SAMPLE_TIME))
		return 0;
	return find_word(record, type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID),
			 type & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
				 PERF_SAMPLE_IDENTIFIER));
}
