#include "session/summary.h"

#include "base/log.h"
#include "format/json.h"

/* One event's figures, or the sum of them all. */
struct figures {
	u64 samples, ring_full, unwritten, throttled, bypassed, skipped;
	u64 unstarted, unfinished, refused;
};

static struct figures figures_of(const struct sampler *sampler, size_t first, size_t end)
{
	struct figures sum = {};

	for (size_t i = first; i < end; i++) {
		const struct event_tally *tally = resolver_tally(sampler->resolver, i);
		const struct source_totals *totals = capture_totals(&sampler->run.capture, i);

		sum.samples += tally->samples;
		sum.ring_full += tally->lost;
		sum.unwritten += tally->unwritten;
		sum.throttled += totals->throttled;
		sum.bypassed += totals->bypassed;
		sum.skipped += totals->skipped;
		sum.unstarted += totals->unstarted;
		sum.unfinished += totals->unfinished;
		sum.refused += totals->was_refused;
	}
	return sum;
}

static double percent(u64 part, u64 whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* An event that was never short of a counter ran all the time. */
static double running_share(const struct source_totals *totals)
{
	return totals->time_enabled ? percent(totals->time_running, totals->time_enabled) / 100 : 1;
}

static u64 sum_of(const u64 *counts, size_t count)
{
	u64 sum = 0;

	while (count--)
		sum += counts[count];
	return sum;
}

static void print_headline(const struct sampler *sampler, const struct figures *all)
{
	const struct resolver_totals totals = resolver_totals(sampler->resolver);
	const u64 *ends = totals.stack_ends, stacks = sum_of(ends, STACK_BROKEN + 1);
	struct buffer line = {};

	buffer_printf(&line, "%lu sample%s in %.2f s, %lu lost", all->samples,
		      all->samples == 1 ? "" : "s", (double)sampler->elapsed / NS_PER_SEC,
		      all->ring_full + all->unwritten);
	if (stacks)
		buffer_printf(&line, "; %.1f%% of stacks whole",
			      ends[STACK_ROOT] == stacks ?
				      100 :
				      MIN(percent(ends[STACK_ROOT], stacks), 99.9));
	if (ends[STACK_ROOT] < stacks)
		buffer_printf(&line, " (%lu truncated, %lu broken)", ends[STACK_TRUNCATED],
			      ends[STACK_BROKEN]);
	log_note("%s", buffer_text(&line));
	free(line.data);
}

static void print_losses(const struct sampler *sampler, const struct figures *all)
{
	const struct resolver_totals totals = resolver_totals(sampler->resolver);

	if (all->ring_full)
		log_note(
			"%lu were lost to full buffers: read the output faster, sample less (-F, -c), or raise --buffer",
			all->ring_full);
	if (all->unwritten)
		log_note("%lu were lost because the output could not be written", all->unwritten);
	if (all->unstarted || all->unfinished)
		log_note(
			"calls that could not be timed: %lu whose start was not seen, and %lu whose end was not",
			all->unstarted, all->unfinished);
	if (all->refused)
		log_note("the kernel allows no probe on %lu of the functions that matched",
			 all->refused);
	if (all->bypassed)
		log_note(
			"%lu hardware records, of any process, bypassed the filter and were dropped",
			all->bypassed);
	if (sampler->skipped_runs)
		log_note(
			"the kernel skipped %lu hits, of any process, that came while a BPF program was running on their CPU",
			sampler->skipped_runs);
	if (totals.mapping_gaps)
		log_note(
			"mappings were read again %lu times after their records were missed; samples in those gaps may lack names",
			totals.mapping_gaps);
}

static void print_timer_figures(const char *name, const struct event_tally *tally)
{
	u64 ticks = sum_of(tally->verdicts, ARRAY_SIZE(tally->verdicts)),
	    accesses = tally->verdicts[TIMER_ACCESS];

	if (ticks)
		log_note(
			"%s: %.0f%% of the time went to these accesses (%.0f%% with addr, %.0f%% with next_addr); not attributed: %.0f%% in the kernel, %.0f%% uncertain",
			name, percent(accesses, ticks), percent(tally->with_address, accesses),
			percent(tally->with_next_address, accesses),
			percent(tally->verdicts[TIMER_IN_KERNEL], ticks),
			percent(tally->verdicts[TIMER_UNCERTAIN], ticks));
}

static bool audit_event(const struct sampler *sampler, size_t index, struct audit_finding *finding)
{
	return audit_judge(&sampler->audit, index,
			   capture_totals(&sampler->run.capture, index)->skipped, finding);
}

static void print_audit(const struct sampler *sampler, size_t index)
{
	struct audit_finding finding;

	if (!audit_event(sampler, index, &finding) || !finding.differs)
		return;
	log_note(
		"%s: the samples of the first %.2f s add up to %.3f s, but the kernel charged the target %.3f s; %s",
		sampler->run.events.events.items[index].name, (double)finding.duration / NS_PER_SEC,
		(double)finding.sampled / NS_PER_SEC, (double)finding.cpu_time / NS_PER_SEC,
		finding.sampled < finding.cpu_time ?
			"the rest went where no sample lands: very short runs, code with interrupts off, other tools' BPF programs, or work in step with -c" :
			"the excess is time that the hypervisor or interrupts took, or work in step with -c");
}

static void print_event(const struct sampler *sampler, size_t index)
{
	const struct event *event = &sampler->run.events.events.items[index];
	const struct source_totals *totals = capture_totals(&sampler->run.capture, index);

	if (totals->skipped)
		log_note(
			"%s: the kernel skipped %lu samples, of any process, that fell while BPF was serving another event",
			event->name, totals->skipped);
	if (totals->throttled)
		log_note(
			"%s: the kernel throttled it %lu times, so it is undercounted; sample it less often",
			event->name, totals->throttled);
	if (running_share(totals) < 0.995)
		log_note("%s: multiplexed, so it was sampled only %.0f%% of the time", event->name,
			 100 * running_share(totals));
	print_audit(sampler, index);
	print_timer_figures(event->name, resolver_tally(sampler->resolver, index));
}

static void print_allocations(const struct sampler *sampler)
{
	const struct leaks *leaks = &sampler->leaks;

	if (sampler->probe_cost)
		log_note(
			"the probes on the allocator took about %.3f s from the target, or %.1f%% of a CPU",
			(double)sampler->probe_cost / NS_PER_SEC,
			percent(sampler->probe_cost, sampler->elapsed));
	if (leaks->count)
		log_note(
			"about %lu bytes are still allocated: half of them for %.2f s or more, and the oldest for %.2f s",
			leaks->bytes, (double)leaks->median_age / NS_PER_SEC,
			(double)leaks->greatest_age / NS_PER_SEC);
}

static bool has_children(const struct target *target)
{
	struct ids pids = {};
	bool found = false;

	procfs_list(&pids, "/proc");
	for (size_t i = 0; i < pids.all.count && !found; i++) {
		u32 parent = procfs_parent(pids.all.items[i]);

		array_for_each(task, &target->tasks)
			found |= parent == task->pid && pids.all.items[i] != (u32)getpid();
	}
	free(pids.all.items);
	return found;
}

static void explain_few_samples(const struct sampler *sampler, u64 records)
{
	const struct target *target = &sampler->run.target;
	const struct event *first = sampler->run.events.events.items;
	bool is_nearly_idle = first->kind == &clock_kind &&
			      records * 20 * NS_PER_SEC <= first->frequency * sampler->elapsed;

	if ((!records || is_nearly_idle) && target->mode == FILTER_PROCESSES &&
	    !target->follows_children && has_children(target))
		log_note(
			"hint: the target did little or nothing itself, but it has children; add --children, or use --cgroup");
	else if (records)
		return;
	else if (first->kind == &leaks_kind && sampler->run.target_has_gone)
		log_note(
			"no samples: the target exited, which frees everything; end the run before that, with -d or Ctrl-C");
	else if (first->kind == &leaks_kind)
		log_note("no samples: whatever the target allocated during the run, it freed");
	else if (sampler->has_where)
		log_note("no samples: nothing that the target did passed --where");
	else if (first->kind->rate != RATE_PERIODIC)
		log_note("no samples: the target did not cause %s during the run",
			 sampler->run.events.events.count > 1 ? "these events" : first->name);
	else if (first->frequency && first->frequency * sampler->elapsed < 10 * NS_PER_SEC)
		log_note("no samples: the run was too short for %lu Hz; raise -F",
			 first->frequency);
	else
		log_note("no samples: the target was idle; '-e off-cpu -g' shows where it waits");
}

static void print_unreadable(const struct sampler *sampler)
{
	const struct resolver_totals totals = resolver_totals(sampler->resolver);

	if (totals.unreadable_processes)
		log_note(
			"not permitted to read the mappings of %lu processes, so their user frames have no names: add CAP_SYS_PTRACE, or use sudo",
			totals.unreadable_processes);
	if (totals.unreadable_files)
		log_note(
			"%lu mapped files, such as %s, could not be opened, so their frames have no names%s",
			totals.unreadable_files, totals.first_unreadable_file,
			geteuid() ? ": add CAP_SYS_PTRACE and CAP_CHECKPOINT_RESTORE, or use sudo" :
				    ": they were gone or rewritten");
}

void summary_print(const struct sampler *sampler)
{
	size_t count = sampler->run.events.events.count;
	struct figures all = figures_of(sampler, 0, count);
	u64 records = all.samples + all.ring_full + all.unwritten;

	print_headline(sampler, &all);
	print_losses(sampler, &all);
	for (size_t i = 0; i < count; i++) {
		print_event(sampler, i);
		records += sum_of(resolver_tally(sampler->resolver, i)->verdicts + TIMER_NO_ACCESS,
				  TIMER_IN_KERNEL);
	}
	print_allocations(sampler);
	print_unreadable(sampler);
	queries_explain(&sampler->queries);
	resolver_print_hints(sampler->resolver);
	explain_few_samples(sampler, records);
}

static void add_figures(struct buffer *out, struct figures figures)
{
	buffer_printf(
		out,
		"\"samples\":%lu,\"lost\":%lu,\"lost_by_cause\":{\"buffer_full\":%lu,\"unwritten\":%lu},\"throttled\":%lu,\"bypassed\":%lu",
		figures.samples, figures.ring_full + figures.unwritten, figures.ring_full,
		figures.unwritten, figures.throttled, figures.bypassed);
}

static void add_unpaired(struct buffer *out, struct figures figures)
{
	buffer_printf(out, ",\"unstarted\":%lu,\"unfinished\":%lu", figures.unstarted,
		      figures.unfinished);
}

static void add_event(const struct sampler *sampler, struct buffer *out, size_t index)
{
	const struct event *event = &sampler->run.events.events.items[index];
	const u64 *verdicts = resolver_tally(sampler->resolver, index)->verdicts;
	struct audit_finding finding;

	buffer_add_text(out, index ? ",{\"event\":" : "{\"event\":");
	json_add_string(out, event->name);
	buffer_add_char(out, ',');
	add_figures(out, figures_of(sampler, index, index + 1));
	if (event->kind->is_call)
		add_unpaired(out, figures_of(sampler, index, index + 1));
	buffer_printf(out, ",\"skipped\":%lu,\"running_share\":%.4f",
		      capture_totals(&sampler->run.capture, index)->skipped,
		      running_share(capture_totals(&sampler->run.capture, index)));
	if (audit_event(sampler, index, &finding))
		buffer_printf(
			out,
			",\"check\":{\"duration\":%.6f,\"cpu_time\":%.6f,\"sampled\":%.6f,\"differs\":%s}",
			(double)finding.duration / NS_PER_SEC,
			(double)finding.cpu_time / NS_PER_SEC, (double)finding.sampled / NS_PER_SEC,
			finding.differs ? "true" : "false");
	if (event->memory_source == MEMORY_SOURCE_TIMER)
		buffer_printf(
			out,
			",\"not_attributed\":{\"kernel\":%lu,\"uncertain\":%lu,\"other_instructions\":%lu}",
			verdicts[TIMER_IN_KERNEL], verdicts[TIMER_UNCERTAIN],
			verdicts[TIMER_NO_ACCESS]);
	buffer_add_char(out, '}');
}

void summary_add_json(const struct sampler *sampler, struct buffer *out)
{
	size_t count = sampler->run.events.events.count;
	const struct resolver_totals totals = resolver_totals(sampler->resolver);
	const u64 *ends = totals.stack_ends;

	buffer_add_char(out, '{');
	add_figures(out, figures_of(sampler, 0, count));
	if (event_list_has_calls(&sampler->run.events))
		add_unpaired(out, figures_of(sampler, 0, count));
	buffer_add_text(out, ",\"duration\":");
	buffer_add_seconds(out, sampler->elapsed);
	buffer_printf(
		out,
		",\"skipped\":%lu,\"mapping_gaps\":%lu,\"unreadable_files\":%lu,\"unreadable_processes\":%lu",
		sampler->skipped_runs + figures_of(sampler, 0, count).skipped, totals.mapping_gaps,
		totals.unreadable_files, totals.unreadable_processes);
	if (event_list_has_allocations(&sampler->run.events)) {
		buffer_add_text(out, ",\"probe_cost\":");
		buffer_add_seconds(out, sampler->probe_cost);
	}
	if (totals.has_stacks)
		buffer_printf(out, ",\"stacks\":{\"root\":%lu,\"truncated\":%lu,\"broken\":%lu}",
			      ends[STACK_ROOT], ends[STACK_TRUNCATED], ends[STACK_BROKEN]);
	buffer_add_text(out, ",\"events\":[");
	for (size_t i = 0; i < count; i++)
		add_event(sampler, out, i);
	buffer_add_text(out, "]}\n");
}
