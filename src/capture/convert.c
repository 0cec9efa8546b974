#include "capture/convert.h"

#include "capture/record.h"

void converter_init(struct converter *converter, const struct event_list *events,
		    const struct program_options *options, struct raw_sink *sink)
{
	*converter = (struct converter){
		.events = events,
		.raw_events = xcalloc(events->events.count, sizeof(struct raw_event)),
		.stacks_are_chains = options->stack_mode == STACKS_WALK,
		.has_wakers = options->wakers,
		.sink = sink,
	};
	for (u32 i = 0; i < events->events.count; i++) {
		const struct event *event = &events->events.items[i];

		converter->raw_events[i] = (struct raw_event){
			.label = { .name = event->name,
				   .index = i,
				   .unit = event->kind->unit,
				   .is_off_cpu = event->kind == &off_cpu_kind,
				   .is_call = event->kind->is_call },
			.lacks_leaf = event->kind->is_call && event->kind != &syscall_kind,
			.is_allocation = event->kind->is_allocation,
			.has_address = event->has_address,
			.memory_source = event->memory_source,
			.memory_op = event->memory_op,
			.may_skid = event->kind == &hardware_kind || event->memory_source,
			.starts_in_tracing = event->kind->starts_in_tracing,
		};
	}
}

void converter_deinit(struct converter *converter)
{
	fields_deinit(&converter->decoded);
	free(converter->raw_events);
}

static u64 page_align(u64 address)
{
	return roundup(address, (u64)getpagesize());
}

struct change converter_remap_of(const struct record *record)
{
	const struct remap_payload *remap = (const void *)(record + 1);

	return (struct change){
		.kind = CHANGE_REMAP,
		.time = record->time,
		.pid = record->pid,
		.mapping = { .start = remap->start,
			     .end = page_align(remap->start + remap->length) },
		.new_start = remap->new_start,
		.new_end = page_align(remap->new_start + remap->new_length),
	};
}

static void add_remap(struct converter *converter, const struct record *record)
{
	const struct change change = converter_remap_of(record);

	converter->sink->change(converter->sink, &change);
}

static struct raw_stack stack_of(const struct record *record, bool is_chain)
{
	const struct stack_capture *capture = record_stack(record);
	struct raw_stack stack = {
		.kernel = (const u64 *)capture->kernel,
		.kernel_depth = capture->kernel_depth,
		.kernel_is_cut = capture->kernel_depth == MAX_KERNEL_FRAMES,
		.user = capture->user_stack,
		.registers = (const u64 *)capture->registers,
		.is_chain = is_chain,
	};

	if (is_chain) {
		stack.returns = (const u64 *)(capture + 1);
		stack.return_count = capture->user_bytes / sizeof(u64);
	} else {
		u64 lent_at = __atomic_load_n(&capture->lent_at, __ATOMIC_ACQUIRE);

		stack.bytes = (const u8 *)(capture + 1);
		if (lent_at) {
			stack.loan = (struct stack_loan){ .is_good = (const u64 *)&capture->lent_at,
							  .copy = stack.bytes };
			stack.bytes = (const u8 *)lent_at;
		}
		stack.base = capture->base;
		stack.size = capture->user_bytes;
		stack.top = capture->top;
	}
	return stack;
}

static void add_fields(struct converter *converter, const struct event *event,
		       const struct record *record, struct raw_sample *sample)
{
	struct decoded_fields *decoded = &converter->decoded;

	decoded->unread_strings = 0;
	event->kind->decode(decoded, event, record);
	sample->unread_strings = decoded->unread_strings;
	sample->has_fields = true;
	sample->fields = decoded->fields.items;
	sample->field_count = decoded->fields.count;
}

/* A raw sample, with what it points to. */
struct converted {
	struct raw_sample sample;
	struct raw_stack stack;
	char comm[COMM_SIZE + 1];
};

static const char *terminated(char to[COMM_SIZE + 1], const char *comm)
{
	to[COMM_SIZE] = '\0';
	return memcpy(to, comm, COMM_SIZE);
}

/* Whether the user stack was taken just after a function had returned. */
static bool is_after_return(const struct raw_event *event, const struct record *record)
{
	if (record->kind == RECORD_ALLOCATION)
		return !((const struct allocation_payload *)(record + 1))->is_mapping;
	return event->lacks_leaf && !is_kernel_address(record->ip);
}

static void convert(const struct converter *converter, const struct record *record, u32 index,
		    struct converted *to)
{
	const struct raw_event *event = &converter->raw_events[index];

	to->sample = (struct raw_sample){
		.time = record->time,
		.event = event,
		.ip = record->ip,
		.period = record->period,
		.pid = record->pid,
		.tid = record->tid,
		.cpu = record->cpu,
		.comm = terminated(to->comm, record->comm),
		.cgroup_id = record->cgroup_id,
		.code_pages = record->code_pages,
		.statement = record->has_statement ? record_statement(record) : NULL,
		.access = event->has_address ? (const void *)(record + 1) : NULL,
	};
	if (record->has_stack) {
		to->stack = stack_of(record, converter->stacks_are_chains);
		to->stack.starts_at_return = is_after_return(event, record);
		to->sample.stack = &to->stack;
	}
}

static void send_wait(struct converter *converter, const struct off_cpu_payload *wait,
		      struct raw_sample *sample)
{
	u64 ended = wait->since + wait->lengths[wait->part];
	struct raw_waker waker = { .comm = INTERRUPT_COMM };
	struct converted context;
	char comm[COMM_SIZE + 1];

	if (!wait->lock || wait->cause == CAUSE_PREEMPTION)
		sample->access = NULL;
	sample->ended = ended + NS_PER_US <= sample->time ? ended : 0;
	sample->has_waker = converter->has_wakers && wait->part == PART_ASLEEP;
	if (sample->has_waker && wait->waker.time)
		sample->waker = &waker;
	if (sample->waker && !wait->waker.is_interrupt)
		waker = (struct raw_waker){ .pid = wait->waker.pid,
					    .tid = wait->waker.tid,
					    .comm = terminated(comm, wait->waker.comm) };
	if (converter->waker) {
		convert(converter, converter->waker, converter->waker->event, &context);
		waker.sample = &context.sample;
	}
	converter->sink->sample(converter->sink, sample);
}

void converter_add_sample(struct converter *converter, const struct record *record, u32 index)
{
	const struct event *event = &converter->events->events.items[index];
	struct converted converted;

	/* In a PID namespace, a thread has no id in the last moments of its exit. */
	if (!record->tid || (is_kernel_address(record->ip) ? event->skip_kernel : event->skip_user))
		return;
	convert(converter, record, index, &converted);
	if (event->kind->decode)
		add_fields(converter, event, record, &converted.sample);
	if (event->kind == &off_cpu_kind)
		send_wait(converter, (const void *)(record + 1), &converted.sample);
	else
		converter->sink->sample(converter->sink, &converted.sample);
}

static void add_mapping(struct converter *converter, const struct record *record)
{
	const struct allocation_payload *block = (const void *)(record + 1);
	struct converted converted;

	if (!block->is_mapping)
		return;
	convert(converter, record, record->event, &converted);
	converter->sink->mapping(converter->sink, &converted.sample, block->address, block->size);
}

static void add_lengths(struct converter *converter, const struct record *record)
{
	const struct length_totals *totals = (const void *)(record + 1);
	const struct raw_sample sample = { .time = record->time,
					   .event = &converter->raw_events[record->event],
					   .period = totals->sum,
					   .count = totals->count,
					   .longest = totals->longest };

	converter->sink->sample(converter->sink, &sample);
}

void converter_add_record(struct converter *converter, const struct record *record)
{
	if (record->kind == RECORD_REMAP)
		add_remap(converter, record);
	else if (record->kind == RECORD_LOSS)
		converter->sink->loss(converter->sink, &converter->raw_events[record->event],
				      record->time, record->period);
	else if (record->kind == RECORD_LENGTHS)
		add_lengths(converter, record);
	else if (record->kind == RECORD_SAMPLE)
		converter_add_sample(converter, record, record->event);
	else if (record->kind == RECORD_ALLOCATION)
		add_mapping(converter, record);
	converter->waker = record->kind == RECORD_WAKER ? record : NULL;
}
