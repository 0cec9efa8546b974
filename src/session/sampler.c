#include "session/sampler.h"

#include <malloc.h>

#include "base/log.h"
#include "proc/unmapped.h"

/* A line must reach its reader within 200 ms, and the first one much sooner. */
#define DRAIN_EVERY_NS (100 * NS_PER_MS)
#define FIRST_DRAIN_NS (5 * NS_PER_MS)
#define SWEEP_EVERY_NS NS_PER_SEC
#define SWEEPS_PER_FORGETTING 30
#define MAX_HELD_FILES 4096

static u64 page_align(u64 address)
{
	return roundup(address, (u64)getpagesize());
}

static void on_record(void *context, const struct record *record)
{
	struct sampler *sampler = context;
	/* Records can be a moment out of order where one program interrupted another. */
	u64 time = sampler->run.capture.reached;
	struct sample sample;

	tracker_advance(&sampler->tracker, time);
	if (record->kind == RECORD_REMAP) {
		const struct remap_payload *remap = (const void *)(record + 1);

		tracker_remap(&sampler->tracker, record->pid, remap->start,
			      page_align(remap->start + remap->length), remap->new_start,
			      page_align(remap->new_start + remap->new_length));
		return;
	}
	audit_count(&sampler->audit, record->event, time, 1);
	if (record->code_pages && !sampler->tracker.keeps_data)
		unmapped_check(&sampler->tracker, tracker_process(&sampler->tracker, record->pid),
			       record->code_pages);
	if (resolver_resolve(&sampler->resolver, record, &sample)) {
		sample.time = time + sampler->wall_offset;
		sampler->sink->sample(sampler->sink, &sample);
	}
}

static void on_loss(void *context, u32 event, u64 count)
{
	struct sampler *sampler = context;

	sampler->resolver.tallies[event].lost += count;
	audit_count(&sampler->audit, event, sampler->run.capture.reached, count);
	sampler->sink->loss(sampler->sink,
			    &(struct loss){ sampler->run.capture.reached + sampler->wall_offset,
					    &sampler->resolver.labels[event], count });
}

static void on_change(void *context, const struct change *change)
{
	struct sampler *sampler = context;

	/* This can be called in the middle of a sample, whose kernel frames must stay. */
	sampler->kernel_code_changed |= change->kind == CHANGE_KERNEL_CODE;
	tracker_announce(&sampler->tracker, change);
}

static void on_started(void *context)
{
	audit_read(&((struct sampler *)context)->audit, false);
}

static bool covers(void *context, u32 pid)
{
	return target_covers(&((struct sampler *)context)->run.target, pid);
}

static u64 read_clock(void *context)
{
	return run_now(&((struct sampler *)context)->run);
}

static void read_changes(void *context)
{
	capture_read_changes(&((struct sampler *)context)->run.capture);
}

/* Now, while they are alive. Whatever changes from here on is reported, as the events are open. */
static void read_existing_processes(struct sampler *sampler)
{
	struct ids pids = {};

	target_list_processes(&sampler->run.target, &pids);
	array_for_each(pid, &pids.all) {
		read_changes(sampler);
		tracker_advance(&sampler->tracker, run_now(&sampler->run));
		tracker_process(&sampler->tracker, *pid);
	}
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
	const struct capture_handlers handlers = { .record = on_record,
						   .loss = on_loss,
						   .change = on_change,
						   .started = on_started,
						   .context = sampler };
	struct run *run = &sampler->run;
	struct resolver_options resolving = *naming;
	bool is_wide = run->target.mode == FILTER_CGROUPS || run->target.mode == FILTER_ALL;

	if (run_open(run, options, &handlers))
		return -1;
	resolving.cgroups = is_wide || options->capture.program.record_cgroup;
	sampler->sink = sink;
	sampler->tracker =
		(struct tracker){ .hooks = { covers, read_changes, read_clock, sampler },
				  .follows_forks = run->target.follows_children || is_wide,
				  .keeps_data = event_list_has_addresses(&run->events) };
	tracker_init(&sampler->tracker,
		     MIN(run->capture.spare_descriptors * 3 / 4, MAX_HELD_FILES));
	resolver_init(&sampler->resolver, &run->events, &run->capture.program, &sampler->tracker,
		      &resolving);
	audit_init(&sampler->audit, run);
	sampler->is_open = true;
	read_existing_processes(sampler);
	announce_timer_method(&run->events);
	sampler->wall_offset = (s64)(clock_ns(CLOCK_REALTIME) - run_now(run));
	return 0;
}

/* Lets go of what the target no longer uses, so that memory does not grow with the run's length. */
static void sweep(struct sampler *sampler, u64 now)
{
	sampler->next_sweep = now + SWEEP_EVERY_NS;
	tracker_sweep(&sampler->tracker, now);
	if (++sampler->sweeps % SWEEPS_PER_FORGETTING)
		return;
	code_index_forget_idle(&sampler->resolver.code);
	kernel_names_forget_idle(&sampler->resolver.kernel);
	malloc_trim(0);
}

bool sampler_step(struct sampler *sampler)
{
	struct capture *capture = &sampler->run.capture;

	if (!run_wait(&sampler->run, sampler->next_drain))
		return false;

	u64 now = run_now(&sampler->run), age = now - capture->program.control->started_at;

	if (sampler->kernel_code_changed)
		kernel_names_forget_loadable(&sampler->resolver.kernel);
	sampler->kernel_code_changed = false;

	u64 wanted = capture_drain(capture);

	sampler->next_drain = MIN(wanted, now + MIN(MAX(age, FIRST_DRAIN_NS), DRAIN_EVERY_NS));
	tracker_advance(&sampler->tracker, capture->reached);
	audit_reach(&sampler->audit, capture->reached);
	audit_read(&sampler->audit, false);
	if (now >= sampler->next_sweep)
		sweep(sampler, now);
	return true;
}

bool sampler_is_caught_up(const struct sampler *sampler)
{
	return sampler->next_drain != 0;
}

int sampler_finish(struct sampler *sampler)
{
	const struct program *program = &sampler->run.capture.program;

	audit_read(&sampler->audit, true);

	int status = run_finish(&sampler->run);

	audit_reach(&sampler->audit, UINT64_MAX);
	sampler->elapsed = program->control->until - program->control->started_at;
	sampler->skipped_runs = program_misses(program);
	return status;
}

void sampler_deinit(struct sampler *sampler)
{
	if (sampler->is_open) {
		audit_deinit(&sampler->audit);
		tracker_deinit(&sampler->tracker);
		resolver_deinit(&sampler->resolver);
	}
	run_deinit(&sampler->run);
}
