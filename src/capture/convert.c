#include "capture/convert.h"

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
		bool is_off_cpu = event->kind == EVENT_OFF_CPU;
		bool is_time = event->kind == EVENT_CLOCK || is_off_cpu;

		converter->raw_events[i] = (struct raw_event){
			.label = { .name = event->name,
				   .index = i,
				   .unit = is_time ? UNIT_NS : UNIT_COUNT,
				   .is_off_cpu = is_off_cpu },
			.has_address = event->has_address,
			.memory_source = event->memory_source,
			.memory_op = event->memory_op,
			.may_skid = event->kind == EVENT_HARDWARE || event->memory_source,
			.starts_in_tracing = event->kind == EVENT_SWITCH || is_off_cpu,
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

static void add_remap(struct converter *converter, const struct record *record, u64 time)
{
	const struct remap_payload *remap = (const void *)(record + 1);
	const struct change change = {
		.kind = CHANGE_REMAP,
		.time = time,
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
	const struct stack_capture *capture =
		(const void *)((const u8 *)(record + 1) + record->payload_size);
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
		stack.bytes = (const u8 *)(capture + 1);
		stack.base = capture->base;
		stack.size = capture->user_bytes;
		stack.top = capture->top;
	}
	return stack;
}

/* BPF cannot fault a page in, so a string that it could not read is left as its pointer. */
static u32 find_unread_strings(const struct decoded_fields *decoded, const struct event *event)
{
	u32 unread = 0;

	for (size_t i = 0; i < event->fields.count; i++) {
		if (event->fields.items[i].storage == STORED_SYSCALL_STRING &&
		    decoded->fields.items[i].type == FIELD_HEX)
			unread |= 1U << i;
	}
	return unread;
}

/* In a PID namespace the kernel's id is of no use, but a switch is always the sampled thread's. */
static void name_leaving_thread(struct decoded_fields *decoded, u32 tid)
{
	array_for_each(field, &decoded->fields) {
		if (field->type == FIELD_NULL && streq(field->name, "prev_pid"))
			*field = (struct field){ .name = field->name,
						 .type = FIELD_SIGNED,
						 .number = tid };
	}
}

static void add_fields(struct converter *converter, const struct event *event,
		       const struct record *record, struct raw_sample *sample)
{
	struct decoded_fields *decoded = &converter->decoded;

	if (event->kind == EVENT_OFF_CPU) {
		const struct off_cpu_payload *wait = (const void *)(record + 1);

		decoded->fields.count = 0;
		array_push(&decoded->fields,
			   field_of_text("state", wait->preempted ? "preempted" : "sleeping"));
	} else {
		fields_decode(decoded, event, (const u8 *)(record + 1), record->payload_size);
	}
	if (event->kind == EVENT_SYS_ENTER && record->payload_size > sizeof(struct syscall_payload))
		sample->unread_strings = find_unread_strings(decoded, event);
	if (event->kind == EVENT_SWITCH)
		name_leaving_thread(decoded, record->tid);
	sample->has_fields = true;
	sample->fields = decoded->fields.items;
	sample->field_count = decoded->fields.count;
}

static void add_sample(struct converter *converter, const struct record *record, u64 time)
{
	const struct event *event = &converter->events->events.items[record->event];

	/* In a PID namespace, a thread has no id in the last moments of its exit. */
	if (!record->tid || (is_kernel_address(record->ip) ? event->skip_kernel : event->skip_user))
		return;

	char comm[COMM_SIZE + 1] = {};
	struct raw_stack stack;
	struct raw_sample sample = {
		.time = time,
		.event = &converter->raw_events[record->event],
		.ip = record->ip,
		.period = record->period,
		.pid = record->pid,
		.tid = record->tid,
		.cpu = record->cpu,
		.comm = comm,
		.cgroup_id = record->cgroup_id,
		.code_pages = record->code_pages,
		.access = event->has_address ? (const void *)(record + 1) : NULL,
	};

	memcpy(comm, record->comm, COMM_SIZE);
	if (record->has_stack) {
		stack = stack_of(record, converter->stacks_are_chains);
		sample.stack = &stack;
	}
	if (event->kind >= EVENT_WATCHPOINT)
		add_fields(converter, event, record, &sample);
	converter->sink->sample(converter->sink, &sample);
}

void converter_add_record(struct converter *converter, const struct record *record, u64 time)
{
	if (record->kind == RECORD_REMAP)
		add_remap(converter, record, time);
	else
		add_sample(converter, record, time);
}

void converter_add_loss(struct converter *converter, u32 event, u64 time, u64 count)
{
	converter->sink->loss(converter->sink, &converter->raw_events[event], time, count);
}
