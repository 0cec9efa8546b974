#include "capture/convert.h"

#include "capture/record.h"

void converter_init(struct converter *converter, const struct event_list *events,
		    enum stack_mode stack_mode, struct raw_sink *sink)
{
	*converter = (struct converter){
		.events = events,
		.raw_events = xcalloc(events->events.count, sizeof(struct raw_event)),
		.stacks_are_chains = stack_mode == STACKS_WALK,
		.sink = sink,
	};
	for (u32 i = 0; i < events->events.count; i++) {
		const struct event *event = &events->events.items[i];

		converter->raw_events[i] = (struct raw_event){
			.label = { .name = event->name,
				   .index = i,
				   .unit = event->kind->unit,
				   .is_off_cpu = event->kind == &off_cpu_kind },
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

static void add_remap(struct converter *converter, const struct record *record)
{
	const struct remap_payload *remap = (const void *)(record + 1);
	const struct change change = {
		.kind = CHANGE_REMAP,
		.time = record->time,
		.pid = record->pid,
		.mapping = { .start = remap->start,
			     .end = page_align(remap->start + remap->length) },
		.new_start = remap->new_start,
		.new_end = page_align(remap->new_start + remap->new_length),
	};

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

static void add_sample(struct converter *converter, const struct record *record)
{
	const struct event *event = &converter->events->events.items[record->event];

	/* In a PID namespace, a thread has no id in the last moments of its exit. */
	if (!record->tid || (is_kernel_address(record->ip) ? event->skip_kernel : event->skip_user))
		return;

	char comm[COMM_SIZE + 1] = {};
	struct raw_stack stack;
	struct raw_sample sample = {
		.time = record->time,
		.event = &converter->raw_events[record->event],
		.ip = record->ip,
		.period = record->period,
		.pid = record->pid,
		.tid = record->tid,
		.cpu = record->cpu,
		.comm = comm,
		.cgroup_id = record->cgroup_id,
		.code_pages = record->code_pages,
		.statement = record->has_statement ? record_statement(record) : NULL,
		.access = event->has_address ? (const void *)(record + 1) : NULL,
	};

	memcpy(comm, record->comm, COMM_SIZE);
	if (record->has_stack) {
		stack = stack_of(record, converter->stacks_are_chains);
		sample.stack = &stack;
	}
	if (event->kind->decode)
		add_fields(converter, event, record, &sample);
	converter->sink->sample(converter->sink, &sample);
}

void converter_add_record(struct converter *converter, const struct record *record)
{
	if (record->kind == RECORD_REMAP)
		add_remap(converter, record);
	else if (record->kind == RECORD_LOSS)
		converter->sink->loss(converter->sink, &converter->raw_events[record->event],
				      record->time, record->period);
	else
		add_sample(converter, record);
}
