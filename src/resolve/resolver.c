#include "resolve/resolver.h"

#include <limits.h>
#include <malloc.h>

#include "memory/region.h"
#include "memory/source.h"
#include "proc/unmapped.h"
#include "query/query.h"
#include "resolve/nextrun.h"
#include "resolve/sites.h"
#include "resolve/stack.h"
#include "resolve/types.h"
#include "symbol/hints.h"

#define DEFAULT_MODULE_BUDGET (256 * MIB)
#define DEFAULT_JIT_BUDGET (256 * MIB)
#define SWEEP_EVERY_NS NS_PER_SEC
#define SWEEPS_PER_FORGETTING 30
#define READ_WALL_CLOCK_EVERY_NS (10 * NS_PER_MS)
/* A smaller change is noise in the reading, and following it could put samples out of order. */
#define MIN_CLOCK_STEP_NS (100 * NS_PER_US)

struct resolver {
	struct raw_sink input;
	struct resolver_options options;
	struct host *host;
	struct sink *sink;

	struct tracker tracker;
	struct code_index code;
	struct kernel_names kernel;
	struct regions regions;
	struct next_runs next_runs;
	struct hints hints;
	struct types types;
	struct sites sites;

	s64 wall_offset;
	u64 next_wall_reading, next_sweep, sweeps;
	bool kernel_code_changed;
	ARRAY(struct event_tally) tallies;
	u64 stack_ends[STACK_BROKEN + 1];

	/* Reused from one sample to the next. */
	struct frames frames, waker_frames;
	ARRAY(struct field) fields;
	struct field extras[TYPE_KEYS + 3];
	struct query_reader query, waker_query;
	struct waker waker;
	char strings[MAX_STRINGS][PATH_MAX];
};

struct event_tally *resolver_tally(struct resolver *resolver, u32 event)
{
	while (resolver->tallies.count <= event)
		array_push(&resolver->tallies, (struct event_tally){});
	return &resolver->tallies.items[event];
}

u64 resolver_wall_time(struct resolver *resolver, u64 time)
{
	if (time >= resolver->next_wall_reading) {
		s64 offset = resolver->host->wall_offset(resolver->host);

		if (!resolver->next_wall_reading ||
		    (u64)llabs(offset - resolver->wall_offset) >= MIN_CLOCK_STEP_NS)
			resolver->wall_offset = offset;
		resolver->next_wall_reading = time + READ_WALL_CLOCK_EVERY_NS;
	}
	return time + resolver->wall_offset;
}

static struct frame name_leaf(struct resolver *resolver, struct code_reader *reader, u64 ip)
{
	if (is_kernel_address(ip))
		return frame_at(ip, kernel_place(&resolver->kernel, ip, false));

	struct site *site = code_site(reader, ip, false);

	/* Code that mremap moved is in no record. */
	if (!site && ip) {
		code_recheck_mappings(reader);
		site = code_site(reader, ip, false);
	}
	site = site ?: &resolver->code.unmapped;
	hints_observe(&resolver->hints, reader, site);
	return frame_at(ip, &site->place);
}

static void add_stack(struct resolver *resolver, struct code_reader *reader,
		      const struct raw_sample *raw, struct sample *sample)
{
	sample->stack_end = stack_resolve(&resolver->frames, &resolver->kernel, reader, raw->event,
					  raw->stack, &sample->leaf);
	sample->stack = resolver->frames.all.items;
	sample->depth = resolver->frames.all.count;
	resolver->stack_ends[sample->stack_end]++;
	if (raw->event->is_allocation && sample->depth) {
		u32 skipped = sites_count_entry_frames(sample->stack, sample->depth);

		sample->stack += skipped;
		sample->depth -= skipped;
		sample->leaf = sample->stack[0];
	}
}

/* Returns false if the time did not go to an access of the event's kind. */
static bool blame_access(struct resolver *resolver, struct code_reader *reader,
			 const struct raw_sample *raw, struct sample *sample,
			 struct timer_access *access)
{
	const struct sample_payload *payload = raw->access;
	enum memory_op op = raw->event->memory_op;
	enum timer_verdict verdict = timer_blame(reader, raw->ip, payload, op, access);

	resolver_tally(resolver, raw->event->label.index)->verdicts[verdict]++;
	if (verdict != TIMER_ACCESS)
		return false;
	sample->memory = (struct memory_access){ .source = MEMORY_SOURCE_TIMER, .op = op };
	sample->leaf.ip = access->ip;
	sample->datum.address = access->address;
	sample->next_datum.address = access->next_address;
	if (!access->address && !access->next_address) {
		const struct next_run_request request = { .access = access,
							  .op = op,
							  .tid = raw->tid,
							  .thread_pointer = payload->thread_pointer,
							  .time = raw->time };

		sample->next_datum.address =
			next_runs_take(&resolver->next_runs, resolver->host, &request);
	}
	return true;
}

static bool add_access(struct resolver *resolver, struct code_reader *reader,
		       const struct raw_sample *raw, struct sample *sample)
{
	const struct raw_event *event = raw->event;
	const struct sample_payload *payload = raw->access;
	struct event_tally *tally = resolver_tally(resolver, event->label.index);
	bool is_on_timer = event->memory_source == MEMORY_SOURCE_TIMER;
	struct timer_access access;

	sample->datum.address = payload->address;
	if (is_on_timer) {
		if (!blame_access(resolver, reader, raw, sample, &access))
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
	if (resolver->options.types && event->memory_source) {
		const struct type_question question = { .reader = reader,
							.ip = sample->leaf.ip,
							.op = sample->memory.op,
							.datum = &sample->datum,
							.payload = payload,
							.timer = is_on_timer ? &access : NULL };

		types_describe(&resolver->types, &question, resolver->extras + sample->extra_count);
		sample->extra_count += TYPE_KEYS;
	}
	tally->with_address += sample->datum.address != 0;
	tally->with_next_address += sample->next_datum.address != 0;
	return true;
}

/* A string that could not be copied is often a constant in a page that was never touched. */
static const struct field *recover_strings(struct resolver *resolver, struct code_reader *reader,
					   const struct raw_sample *raw)
{
	size_t recovered = 0;

	resolver->fields.count = 0;
	for (u32 i = 0, unread = raw->unread_strings; i < raw->field_count; i++, unread >>= 1) {
		struct field field = raw->fields[i];

		if (unread & 1 && recovered < MAX_STRINGS &&
		    code_read_constant(reader, field.number, resolver->strings[recovered],
				       PATH_MAX))
			field = field_of_text(field.name, resolver->strings[recovered++]);
		array_push(&resolver->fields, field);
	}
	return resolver->fields.items;
}

static const char *query_in(struct query_reader *reader, const struct raw_sample *raw)
{
	return raw->statement ? query_of(reader, raw->statement) : NULL;
}

static const char *site_of(struct resolver *resolver, const struct code_reader *reader,
			   const struct raw_sample *raw, const struct sample *sample)
{
	if (raw->event->is_allocation)
		return sites_name(&resolver->sites, sample->stack, sample->depth);
	return sites_find(&resolver->sites, reader->process, sample->datum.address);
}

static void add_extras(struct resolver *resolver, const struct code_reader *reader,
		       const struct raw_sample *raw, struct sample *sample)
{
	struct host *host = resolver->host;

	sample->extras = resolver->extras;
	if (resolver->options.sites && sample->has_datum)
		resolver->extras[sample->extra_count++] =
			field_of_text("site", site_of(resolver, reader, raw, sample));
	if (resolver->options.cgroups)
		resolver->extras[sample->extra_count++] =
			field_of_text("cgroup", host->cgroup_name(host, raw->cgroup_id, raw->tid));
	if (resolver->options.queries)
		resolver->extras[sample->extra_count++] =
			field_of_text("query", query_in(&resolver->query, raw));
}

/* Brings what is known of the machine up to a sample's time. */
static void advance(struct resolver *resolver, u64 time)
{
	if (resolver->kernel_code_changed)
		kernel_names_forget_loadable(&resolver->kernel);
	resolver->kernel_code_changed = false;
	tracker_advance(&resolver->tracker, time);
}

static struct code_reader reader_for(struct resolver *resolver, const struct raw_sample *raw)
{
	struct tracker *tracker = &resolver->tracker;
	struct process *process = tracker_process(tracker, raw->pid);

	if (raw->code_pages && !tracker->keeps_data &&
	    unmapped_is_in_doubt(process, raw->code_pages)) {
		unmapped_check(tracker, process, raw->code_pages);
		process = tracker_process(tracker, raw->pid);
	}
	return (struct code_reader){ .index = &resolver->code,
				     .process = process,
				     .tid = raw->tid };
}

static const struct waker *resolve_waker(struct resolver *resolver, const struct raw_waker *raw)
{
	const struct raw_sample *context = raw->sample;
	struct waker *waker = &resolver->waker;

	*waker = (struct waker){ .pid = raw->pid, .tid = raw->tid, .comm = raw->comm };
	if (!context)
		return waker;
	waker->has_query = resolver->options.queries;
	waker->query = query_in(&resolver->waker_query, context);
	if (context->stack) {
		struct code_reader reader = reader_for(resolver, context);
		struct frames *frames = &resolver->waker_frames;
		const struct frame leaf = frame_at(context->ip, &resolver->code.unmapped.place);

		waker->stack_end = stack_resolve(frames, &resolver->kernel, &reader, context->event,
						 context->stack, &leaf);
		waker->stack = frames->all.items;
		waker->depth = frames->all.count;
	}
	return waker;
}

static void pass_totals(struct resolver *resolver, const struct raw_sample *raw)
{
	const struct sample sample = { .time = resolver_wall_time(resolver, raw->time),
				       .event = &raw->event->label,
				       .period = raw->period,
				       .count = raw->count,
				       .longest = raw->longest,
				       .cpu = CPU_UNKNOWN,
				       .comm = "",
				       .leaf.place = &resolver->code.unmapped.place };

	resolver_tally(resolver, raw->event->label.index)->samples += raw->count;
	resolver->sink->sample(resolver->sink, &sample);
}

static void resolve_sample(struct raw_sink *input, const struct raw_sample *raw)
{
	struct resolver *resolver = (struct resolver *)input;

	if (raw->count) {
		pass_totals(resolver, raw);
		return;
	}
	advance(resolver, raw->time);

	const struct waker *waker = raw->waker ? resolve_waker(resolver, raw->waker) : NULL;
	u64 maps_given_up = resolver->code.jit_maps.given_up;
	struct code_reader reader = reader_for(resolver, raw);
	struct sample sample = {
		.has_waker = raw->has_waker,
		.waker = waker,
		.time = resolver_wall_time(resolver, raw->time),
		.event = &raw->event->label,
		.period = raw->period,
		.pid = raw->pid,
		.tid = raw->tid,
		.cpu = raw->cpu,
		.comm = raw->comm,
		.leaf.ip = raw->ip,
		.has_fields = raw->has_fields,
		.field_count = raw->field_count,
		.fields = raw->fields,
	};

	if (raw->ended)
		sample.ended = sample.time - (raw->time - raw->ended);
	if (raw->event->has_address && raw->access && !add_access(resolver, &reader, raw, &sample))
		return;
	sample.leaf = name_leaf(resolver, &reader, sample.leaf.ip);
	if (resolver->options.stack_mode)
		add_stack(resolver, &reader, raw, &sample);
	/* Reading this process's perf map may have freed the names in the waker's. */
	if (waker && resolver->code.jit_maps.given_up != maps_given_up)
		resolve_waker(resolver, raw->waker);
	if (raw->unread_strings)
		sample.fields = recover_strings(resolver, &reader, raw);
	add_extras(resolver, &reader, raw, &sample);
	resolver_tally(resolver, raw->event->label.index)->samples++;
	resolver->sink->sample(resolver->sink, &sample);
}

static void take_mapping(struct raw_sink *input, const struct raw_sample *raw, u64 start, u64 size)
{
	static const struct raw_event plain;
	struct resolver *resolver = (struct resolver *)input;
	struct frames *frames = &resolver->frames;

	if (!resolver->options.sites)
		return;
	advance(resolver, raw->time);

	struct code_reader reader = reader_for(resolver, raw);

	frames->all.count = 0;
	if (raw->stack)
		stack_resolve(frames, &resolver->kernel, &reader, &plain, raw->stack,
			      &(struct frame){ .ip = raw->ip });
	sites_add(&resolver->sites, reader.process, start, size, frames->all.items,
		  frames->all.count);
}

static void pass_loss(struct raw_sink *input, const struct raw_event *event, u64 time, u64 count)
{
	struct resolver *resolver = (struct resolver *)input;
	const struct loss loss = { .time = resolver_wall_time(resolver, time),
				   .event = &event->label,
				   .count = count };

	resolver_tally(resolver, event->label.index)->lost += count;
	resolver->sink->loss(resolver->sink, &loss);
}

static void take_change(struct raw_sink *input, const struct change *change)
{
	struct resolver *resolver = (struct resolver *)input;

	if (change->kind == CHANGE_KERNEL_CODE) {
		/* This can be called in the middle of a sample, whose kernel frames must stay. */
		resolver->kernel_code_changed = true;
	} else if (change->kind == CHANGE_CGROUP) {
		if (resolver->options.cgroups)
			resolver->host->add_cgroup(resolver->host, change->cgroup_id,
						   change->mapping.path);
	} else if (change->kind == CHANGE_REMAP) {
		tracker_advance(&resolver->tracker, change->time);
		tracker_remap(&resolver->tracker, change->pid, change->mapping.start,
			      change->mapping.end, change->new_start, change->new_end);
		if (resolver->options.sites)
			sites_remap(tracker_process(&resolver->tracker, change->pid), change);
	} else {
		tracker_announce(&resolver->tracker, change);
	}
}

struct resolver *resolver_create(const struct resolver_options *options, struct host *host,
				 struct sink *sink)
{
	struct resolver *resolver = xcalloc(1, sizeof(*resolver));

	resolver->input = (struct raw_sink){ .sample = resolve_sample,
					     .loss = pass_loss,
					     .mapping = take_mapping,
					     .change = take_change };
	resolver->options = *options;
	resolver->host = host;
	resolver->sink = sink;
	resolver->tracker = (struct tracker){ .host = host,
					      .follows_forks = options->follows_forks,
					      .keeps_data = options->keeps_data,
					      .needs_64_bits = options->traces_syscalls };
	tracker_init(&resolver->tracker, options->max_open_files);
	resolver->code = (struct code_index){
		.host = host,
		.tracker = &resolver->tracker,
		.jit_maps = { .host = host, .budget = options->jit_budget ?: DEFAULT_JIT_BUDGET },
		.modules = { .files = &resolver->tracker.files,
			     .wants_lines = options->lines,
			     .budget = options->module_budget ?: DEFAULT_MODULE_BUDGET },
	};
	if (options->debuginfod)
		resolver->code.modules.downloads = downloads_create(true);
	resolver->kernel.host = host;
	resolver->frames.limit = resolver->waker_frames.limit = options->max_frames;
	return resolver;
}

void resolver_destroy(struct resolver *resolver)
{
	if (!resolver)
		return;
	tracker_deinit(&resolver->tracker);
	code_index_deinit(&resolver->code);
	downloads_destroy(resolver->code.modules.downloads);
	kernel_names_deinit(&resolver->kernel);
	regions_deinit(&resolver->regions);
	hints_deinit(&resolver->hints);
	types_deinit(&resolver->types);
	sites_deinit(&resolver->sites);
	query_reader_deinit(&resolver->query);
	query_reader_deinit(&resolver->waker_query);
	free(resolver->fields.items);
	free(resolver->frames.all.items);
	free(resolver->waker_frames.all.items);
	free(resolver->tallies.items);
	free(resolver);
}

struct raw_sink *resolver_input(struct resolver *resolver)
{
	return &resolver->input;
}

/* Lets go of what the target no longer uses, so that memory does not grow with the run's length. */
static void sweep(struct resolver *resolver, u64 now)
{
	resolver->next_sweep = now + SWEEP_EVERY_NS;
	tracker_sweep(&resolver->tracker, now);
	modules_sweep(&resolver->code.modules);
	if (++resolver->sweeps % SWEEPS_PER_FORGETTING)
		return;
	modules_forget_idle_sites(&resolver->code.modules);
	kernel_names_forget_idle(&resolver->kernel);
	malloc_trim(0);
}

void resolver_reach(struct resolver *resolver, u64 time)
{
	u64 now = resolver->host->now(resolver->host);

	now = MAX(now, time);
	tracker_advance(&resolver->tracker, time);
	modules_take_downloads(&resolver->code.modules);
	if (now >= resolver->next_sweep)
		sweep(resolver, now);
}

void resolver_add_process(struct resolver *resolver, u32 pid)
{
	struct host *host = resolver->host;

	host->read_changes(host);
	tracker_advance(&resolver->tracker, host->now(host));
	tracker_process(&resolver->tracker, pid);
}

struct resolver_totals resolver_totals(const struct resolver *resolver)
{
	struct resolver_totals totals = {
		.has_stacks = resolver->options.stack_mode != STACKS_OFF,
		.mapping_gaps = resolver->tracker.gaps,
		.unreadable_processes = resolver->tracker.unreadable_processes,
		.unreadable_files = resolver->code.unreadable_files,
		.image_bytes = resolver->code.modules.images.size,
		.jit_bytes = resolver->code.jit_maps.used,
		.first_unreadable_file = resolver->code.first_unreadable,
	};

	memcpy(totals.stack_ends, resolver->stack_ends, sizeof(totals.stack_ends));
	return totals;
}

void resolver_print_hints(const struct resolver *resolver)
{
	hints_print(&resolver->hints, &resolver->code);
}
