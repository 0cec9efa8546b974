#include "session/sampler.h"

#include <errno.h>

#include "base/log.h"
#include "capture/live_blocks.h"
#include "capture/oneshot.h"
#include "proc/debugger.h"

/* A line must reach its reader within 200 ms, and the first one much sooner. */
#define DRAIN_EVERY_NS (100 * NS_PER_MS)
#define FIRST_DRAIN_NS (5 * NS_PER_MS)
#define MAX_HELD_FILES 4096

/* A block that has been freed by now is never unwound for `leaks`. */
static void add_allocation(struct sampler *sampler, const struct record *record)
{
	const struct event_list *list = &sampler->run.events;

	for (u32 i = 0; i < list->events.count; i++) {
		const struct event_kind *kind = list->events.items[i].kind;

		if (kind == &leaks_kind ? leaks_expect(&sampler->leaks, record) :
					  kind == &alloc_kind && record->period)
			converter_add_sample(&sampler->converter, record, i);
	}
}

static void on_record(void *context, const struct record *record)
{
	struct sampler *sampler = context;

	if (record->kind == RECORD_CALLER)
		returns_follow(&sampler->returns, &sampler->run, record);
	if (record->kind == RECORD_SAMPLE || record->kind == RECORD_LOSS)
		audit_count(&sampler->audit, record->event, record->time,
			    record->kind == RECORD_LOSS ? record->period : 1);
	queries_see_record(&sampler->queries, record);
	converter_add_record(&sampler->converter, record);
	if (record->kind == RECORD_ALLOCATION)
		add_allocation(sampler, record);
	if (record->kind == RECORD_REMAP && sampler->leaks.program) {
		const struct change change = converter_remap_of(record);

		leaks_remap(&sampler->leaks, &change);
	}
}

static void on_change(void *context, const struct change *change)
{
	struct sampler *sampler = context;
	struct raw_sink *input = resolver_input(sampler->resolver);

	queries_see_change(&sampler->queries, change);
	input->change(input, change);
}

static void on_started(void *context)
{
	audit_read(&((struct sampler *)context)->audit, false);
}

static bool is_target(struct host *host, u32 pid)
{
	return target_covers(&((struct sampler *)host)->run.target, pid);
}

static void read_changes(struct host *host)
{
	capture_read_changes(&((struct sampler *)host)->run.capture);
}

static const char *kernel_name(struct host *host, u64 address)
{
	return program_name_address(&((struct sampler *)host)->run.capture.program, address);
}

static void refuse_breakpoint(struct sampler *sampler, const char *cause)
{
	if (!sampler->has_refused_breakpoint)
		log_note("carrying on without next_addr: %s", cause);
	sampler->has_refused_breakpoint = true;
}

static u32 catch_runs(struct host *host, u32 tid, u64 ip, u32 wanted, u64 patience_ns,
		      u64 registers[][REGISTER_WORDS])
{
	struct sampler *sampler = (struct sampler *)host;

	if (debugger_of_thread(tid)) {
		refuse_breakpoint(
			sampler,
			"the target is traced, and its debugger may want the debug registers");
		return 0;
	}

	int count = oneshot_catch(tid, ip, wanted, patience_ns, registers);

	if (count < 0 && errno == ENOSPC)
		refuse_breakpoint(sampler, "the target has no free debug register");
	else if (count < 0 && errno != ESRCH)
		refuse_breakpoint(sampler, strerror(errno));
	return MAX(count, 0);
}

static struct host *open_host(struct sampler *sampler)
{
	struct host *host = &sampler->live.host;

	live_host_init(&sampler->live, sampler->run.capture.program.clock_offset);
	host->is_target = is_target;
	host->read_changes = read_changes;
	host->kernel_name = kernel_name;
	host->catch_runs = catch_runs;
	return host;
}

/* Now, while they are alive. Whatever changes from here on is reported, as the events are open. */
static void read_existing_processes(struct sampler *sampler)
{
	struct ids pids = {};

	target_list_processes(&sampler->run.target, &pids);
	array_for_each(pid, &pids.all)
		resolver_add_process(sampler->resolver, *pid);
	free(pids.all.items);
}

static void announce_timer_method(const struct event_list *events)
{
	array_for_each(event, &events->events) {
		if (event->memory_source != MEMORY_SOURCE_TIMER)
			continue;
		log_note(
			"%s samples on the timer%s: it shows the accesses that time goes to, with no cache level or latency",
			event->name,
			events->options.memory_choice == MEMORY_TIMER ?
				"" :
				", as this machine has no PEBS or IBS");
		return;
	}
}

int sampler_open(struct sampler *sampler, const struct run_options *options,
		 const struct resolver_options *naming, struct sink *sink)
{
	const struct capture_handlers handlers = {
		.record = on_record, .change = on_change, .started = on_started, .context = sampler
	};
	struct run *run = &sampler->run;
	struct resolver_options resolving = *naming;
	bool is_wide = run->target.mode == FILTER_CGROUPS || run->target.mode == FILTER_ALL;

	if (run_open(run, options, &handlers))
		return -1;
	resolving.cgroups = is_wide || options->capture.program.record_cgroup;
	resolving.follows_forks = run->target.follows_children || is_wide;
	resolving.keeps_data = event_list_has_addresses(&run->events);
	resolving.max_open_files = MIN(run->capture.spare_descriptors * 3 / 4, MAX_HELD_FILES);
	resolving.traces_syscalls = event_list_has_kind(&run->events, &syscall_enter_kind) ||
				    event_list_has_kind(&run->events, &syscall_exit_kind) ||
				    event_list_has_kind(&run->events, &syscall_kind);
	sampler->has_where = options->where;
	for (u32 i = 0; i < run->events.events.count; i++) {
		if (run->events.events.items[i].kind != &leaks_kind)
			continue;
		leaks_init(&sampler->leaks, &run->capture.program, i, sink);
		sink = &sampler->leaks.sink;
	}
	sampler->resolver = resolver_create(&resolving, open_host(sampler), sink);
	converter_init(&sampler->converter, &run->events, &options->capture.program,
		       resolver_input(sampler->resolver));
	audit_init(&sampler->audit, run);
	read_existing_processes(sampler);
	if (naming->queries)
		queries_init(&sampler->queries, run);
	announce_timer_method(&run->events);
	return 0;
}

bool sampler_step(struct sampler *sampler)
{
	struct capture *capture = &sampler->run.capture;

	if (!run_wait(&sampler->run, sampler->next_drain))
		return false;

	u64 now = run_now(&sampler->run), age = now - capture_start_time(capture);
	u64 wanted = capture_drain(capture);

	sampler->next_drain = MIN(wanted, now + MIN(MAX(age, FIRST_DRAIN_NS), DRAIN_EVERY_NS));
	resolver_reach(sampler->resolver, capture->reached);
	audit_reach(&sampler->audit, capture->reached);
	audit_read(&sampler->audit, false);
	return true;
}

bool sampler_is_caught_up(const struct sampler *sampler)
{
	return sampler->next_drain != 0;
}

int sampler_finish(struct sampler *sampler)
{
	const struct capture *capture = &sampler->run.capture;

	audit_read(&sampler->audit, true);

	int status = run_finish(&sampler->run);

	audit_reach(&sampler->audit, UINT64_MAX);
	sampler->elapsed = capture_end_time(capture) - capture_start_time(capture);
	sampler->skipped_runs = program_misses(&capture->program);
	if (event_list_has_allocations(&sampler->run.events))
		sampler->probe_cost = live_blocks_probe_cost(&capture->program);
	if (sampler->leaks.program) {
		leaks_finish(&sampler->leaks, capture_end_time(capture),
			     resolver_wall_time(sampler->resolver, capture->reached));
		resolver_tally(sampler->resolver, sampler->leaks.event)->samples =
			sampler->leaks.count;
	}
	return status;
}

void sampler_deinit(struct sampler *sampler)
{
	if (sampler->resolver) {
		queries_deinit(&sampler->queries);
		audit_deinit(&sampler->audit);
		resolver_destroy(sampler->resolver);
		converter_deinit(&sampler->converter);
		live_host_deinit(&sampler->live);
	}
	leaks_deinit(&sampler->leaks);
	returns_deinit(&sampler->returns);
	run_deinit(&sampler->run);
}
