#include "session/resolver.h"

#include "memory/source.h"
#include "unwind/skid.h"

static const char *look_up_kernel(void *program, u64 address)
{
	return program_name_address(program, address);
}

void resolver_init(struct resolver *resolver, const struct event_list *events,
		   const struct program *program, struct tracker *tracker,
		   const struct resolver_options *options)
{
	size_t count = events->events.count;

	*resolver = (struct resolver){
		.events = events,
		.program = program,
		.options = *options,
		.labels = xcalloc(count, sizeof(*resolver->labels)),
		.tallies = xcalloc(count, sizeof(*resolver->tallies)),
		.code = { tracker,
			  { .unwinding = options->stack_mode == STACKS_COPY,
			    .lines = options->lines },
			  program->clock_offset },
		.kernel = { look_up_kernel, (void *)program },
		.frames.limit = options->max_frames,
	};
	regions_init(&resolver->regions);
	for (u32 i = 0; i < count; i++) {
		const struct event *event = &events->events.items[i];
		bool is_off_cpu = event->kind == EVENT_OFF_CPU;

		tracker->needs_64_bits |=
			event->kind == EVENT_SYS_ENTER || event->kind == EVENT_SYS_EXIT;
		resolver->labels[i] = (struct event_label){
			.name = event->name,
			.index = i,
			.unit = event->kind == EVENT_CLOCK || is_off_cpu ? UNIT_NS : UNIT_COUNT,
			.is_off_cpu = is_off_cpu,
		};
	}
}

void resolver_deinit(struct resolver *resolver)
{
	code_index_deinit(&resolver->code);
	kernel_names_deinit(&resolver->kernel);
	regions_deinit(&resolver->regions);
	cgroup_names_deinit(&resolver->cgroups);
	hints_deinit(&resolver->hints);
	fields_deinit(&resolver->fields);
	free(resolver->frames.all.items);
	free(resolver->labels);
	free(resolver->tallies);
}

static struct frame name_leaf(struct resolver *resolver, struct code_reader *reader, u64 ip)
{
	if (is_kernel_address(ip))
		return (struct frame){ ip, kernel_place(&resolver->kernel, ip, false) };

	/* Code that mremap moved is in no record. */
	if (ip && !code_site(reader, ip, false))
		code_recheck_mappings(reader);

	struct site *site = code_site(reader, ip, false) ?: &resolver->code.unmapped;

	hints_observe(&resolver->hints, reader, site);
	return (struct frame){ ip, &site->place, site->place.inlined_into != NULL };
}

/* A stack that was taken inside a raw tracepoint starts with the frames that ran our program. */
static bool is_tracing_frame(const struct place *place)
{
	return !place->sym || after_prefix(place->sym, "bpf_") ||
	       after_prefix(place->sym, "__bpf_trace_") ||
	       after_prefix(place->sym, "__traceiter_") || after_prefix(place->sym, "perf_trace_");
}

static void add_kernel_frames(struct resolver *resolver, const struct event *event,
			      const struct stack_capture *capture)
{
	bool in_tracing = event->kind == EVENT_SWITCH || event->kind == EVENT_OFF_CPU;

	for (u32 i = 0, first = true; i < capture->kernel_depth; i++) {
		/* A precise event's chain has markers between its halves. */
		if (capture->kernel[i] >= (u64)PERF_CONTEXT_MAX ||
		    !is_kernel_address(capture->kernel[i]))
			continue;

		struct place *place = kernel_place(&resolver->kernel, capture->kernel[i], !first);

		first = false;
		in_tracing = in_tracing && is_tracing_frame(place);
		if (!in_tracing)
			frames_add(&resolver->frames, capture->kernel[i], place);
	}
}

static enum stack_end add_frames(struct resolver *resolver, struct code_reader *reader,
				 const struct record *record, const struct sample *sample)
{
	const struct stack_capture *capture =
		(const void *)((const u8 *)(record + 1) + record->payload_size);

	if (!record->has_stack) {
		frames_add(&resolver->frames, sample->leaf.ip, sample->leaf.place);
		return STACK_BROKEN;
	}

	const struct event *event = &resolver->events->events.items[record->event];
	bool may_skid = event->kind == EVENT_HARDWARE || event->memory_source;
	enum stack_end end = STACK_ROOT;

	/* The interrupt for a user instruction can arrive once the thread is in the kernel. */
	if (!may_skid || is_kernel_address(sample->leaf.ip))
		add_kernel_frames(resolver, event, capture);
	if (capture->user_stack != USER_STACK_NONE)
		end = (resolver->options.stack_mode == STACKS_WALK ?
			       unwind_walked_stack :
			       unwind_copied_stack)(reader, capture, &resolver->frames);
	if (may_skid && !skid_undo(reader, capture, &sample->leaf, &resolver->frames))
		return STACK_BROKEN;
	if (end == STACK_ROOT && capture->kernel_depth == MAX_KERNEL_FRAMES)
		return STACK_TRUNCATED;
	return end;
}

static void add_stack(struct resolver *resolver, struct code_reader *reader,
		      const struct record *record, struct sample *sample)
{
	resolver->frames.all.count = resolver->frames.real_count = 0;
	sample->stack_end = add_frames(resolver, reader, record, sample);
	sample->stack = resolver->frames.all.items;
	sample->depth = resolver->frames.all.count;
	resolver->stack_ends[sample->stack_end]++;
}

/* Returns false if the time did not go to an access of the event's kind. */
static bool blame_access(struct resolver *resolver, struct code_reader *reader,
			 const struct record *record, struct sample *sample)
{
	const struct sample_payload *payload = (const void *)(record + 1);
	enum memory_op op = resolver->events->events.items[record->event].memory_op;
	struct timer_access access;
	enum timer_verdict verdict = timer_blame(reader, record->ip, payload, op, &access);

	resolver->tallies[record->event].verdicts[verdict]++;
	if (verdict != TIMER_ACCESS)
		return false;
	sample->memory = (struct memory_access){ .source = MEMORY_SOURCE_TIMER, .op = op };
	sample->leaf.ip = access.ip;
	sample->datum.address = access.address;
	sample->next_datum.address = access.next_address;
	if (!access.address && !access.next_address) {
		const struct next_run_request request = {
			&access,      op,
			record->tid,  payload->thread_pointer,
			record->time, program_now(resolver->program)
		};

		sample->next_datum.address = next_runs_take(&resolver->next_runs, &request);
	}
	return true;
}

static bool add_access(struct resolver *resolver, struct code_reader *reader,
		       const struct record *record, struct sample *sample)
{
	const struct event *event = &resolver->events->events.items[record->event];
	const struct sample_payload *payload = (const void *)(record + 1);
	struct event_tally *tally = &resolver->tallies[record->event];

	sample->datum.address = payload->address;
	if (event->memory_source == MEMORY_SOURCE_TIMER) {
		if (!blame_access(resolver, reader, record, sample))
			return false;
	} else if (event->memory_source) {
		sample->memory = source_decode(event->memory_source, payload);
		sample->memory.op = sample->memory.op ?: event->memory_op;
	}
	sample->has_datum = true;
	sample->datum =
		regions_describe(&resolver->regions, reader, sample->datum.address, payload, 0);
	if (sample->next_datum.address)
		sample->next_datum = regions_describe(&resolver->regions, reader,
						      sample->next_datum.address, payload, 1);
	tally->with_address += sample->datum.address != 0;
	tally->with_next_address += sample->next_datum.address != 0;
	return true;
}

/* BPF cannot fault a page in, and a path is often a constant in a page that was never touched. */
static void recover_strings(struct resolver *resolver, struct code_reader *reader,
			    const struct event *event)
{
	char(*room)[PATH_MAX] = resolver->strings;

	for (size_t i = 0; i < event->fields.count; i++) {
		struct field *field = &resolver->fields.fields.items[i];

		if (event->fields.items[i].storage == STORED_SYSCALL_STRING &&
		    field->type == FIELD_HEX &&
		    code_read_constant(reader, field->number, *room, sizeof(*room))) {
			*field = (struct field){ field->name, FIELD_TEXT, strlen(*room),
						 .text = *room };
			room++;
		}
	}
}

/* In a PID namespace the kernel's own id is of no use, but a switch is always the sampled thread's.
 */
static void name_leaving_thread(struct decoded_fields *decoded, u32 tid)
{
	array_for_each(field, &decoded->fields) {
		if (field->type == FIELD_NULL && streq(field->name, "prev_pid"))
			*field = (struct field){ .name = field->name,
						 .type = FIELD_SIGNED,
						 .number = tid };
	}
}

static void add_fields(struct resolver *resolver, struct code_reader *reader,
		       const struct record *record, struct sample *sample)
{
	static const struct field states[] = {
		{ "state", FIELD_TEXT, sizeof("sleeping") - 1, .text = "sleeping" },
		{ "state", FIELD_TEXT, sizeof("preempted") - 1, .text = "preempted" }
	};
	const struct event *event = &resolver->events->events.items[record->event];

	sample->has_fields = true;
	if (event->kind == EVENT_OFF_CPU) {
		sample->fields =
			&states[((const struct off_cpu_payload *)(record + 1))->preempted != 0];
		sample->field_count = 1;
		return;
	}
	fields_decode(&resolver->fields, event, (const u8 *)(record + 1), record->payload_size);
	if (event->kind == EVENT_SYS_ENTER && record->payload_size > sizeof(struct syscall_payload))
		recover_strings(resolver, reader, event);
	if (event->kind == EVENT_SWITCH)
		name_leaving_thread(&resolver->fields, record->tid);
	sample->fields = resolver->fields.fields.items;
	sample->field_count = resolver->fields.fields.count;
}

bool resolver_resolve(struct resolver *resolver, const struct record *record, struct sample *sample)
{
	const struct event *event = &resolver->events->events.items[record->event];

	/* In a PID namespace, a thread has no id in the last moments of its exit. */
	if (!record->tid || (is_kernel_address(record->ip) ? event->skip_kernel : event->skip_user))
		return false;

	struct code_reader reader = { &resolver->code,
				      tracker_process(resolver->code.tracker, record->pid),
				      record->tid };

	memcpy(resolver->comm, record->comm, COMM_SIZE);
	*sample = (struct sample){ .event = &resolver->labels[record->event],
				   .period = record->period,
				   .pid = record->pid,
				   .tid = record->tid,
				   .cpu = record->cpu,
				   .comm = resolver->comm,
				   .leaf.ip = record->ip };
	if (event->has_address && !add_access(resolver, &reader, record, sample))
		return false;
	sample->leaf = name_leaf(resolver, &reader, sample->leaf.ip);
	if (resolver->options.stack_mode)
		add_stack(resolver, &reader, record, sample);
	if (event->kind >= EVENT_WATCHPOINT)
		add_fields(resolver, &reader, record, sample);
	sample->extras = resolver->extras;
	if (resolver->options.cgroups)
		resolver->extras[sample->extra_count++] = field_of_text(
			"cgroup", cgroup_name(&resolver->cgroups, record->cgroup_id, record->tid));
	resolver->tallies[record->event].samples++;
	return true;
}
