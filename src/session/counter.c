#include "session/counter.h"

#include "capture/perf.h"

struct thread_counts {
	u32 pid, tid;
	char comm[COMM_SIZE + 1];
	struct count counts[];
};

void counter_choose_events(struct run_options *options)
{
	static const char *const hardware[] = { "cycles", "instructions", "branches",
						"branch-misses" };

	array_push(&options->events, "task-clock,context-switches,cpu-migrations,page-faults");
	for (size_t i = 0; i < ARRAY_SIZE(hardware); i++) {
		struct event_list trial = { .pmus.root = PMU_SYSFS };

		if (!event_list_add(&trial, hardware[i]) &&
		    trial.events.items[0].encodings[0].pmu && perf_can_open(trial.events.items))
			array_push(&options->events, hardware[i]);
		event_list_deinit(&trial);
	}
}

static void on_slice(void *context, const struct record *record)
{
	struct counter *counter = context;

	if (record->kind == RECORD_LOSS) {
		counter->lost_slices += record->period;
		return;
	}

	u64 key = (u64)record->pid << 32 | record->tid;
	struct thread_counts *thread = table_get(&counter->threads, key);

	if (!thread) {
		thread = xcalloc(1, sizeof(*thread) + counter->run.events.events.count *
							      sizeof(struct count));
		thread->pid = record->pid;
		thread->tid = record->tid;
		table_put(&counter->threads, key, thread);
	}
	memcpy(thread->comm, record->comm, COMM_SIZE);
	counters_add_slots(&counter->counters, record->cpu, (const __u64 *)(record + 1),
			   thread->counts);
}

static void on_change(void *context UNUSED, const struct change *change UNUSED)
{
}

static int on_cpu_opened(void *context, u32 cpu)
{
	struct counter *counter = context;
	struct capture *capture = &counter->run.capture;

	if (!counter->counters.sources &&
	    counters_init(&counter->counters, &capture->sources, capture->budget.openings_per_cpu))
		return -1;
	return counters_connect(&counter->counters, cpu);
}

static void on_started(void *context)
{
	struct counter *counter = context;

	counters_flush(&counter->counters);
	counters_arm_deadline(&counter->counters);
	counter->reported_at = capture_start_time(&counter->run.capture);
}

int counter_open(struct counter *counter, const struct run_options *options)
{
	const struct capture_handlers handlers = { .record = on_slice,
						   .change = on_change,
						   .cpu_opened = on_cpu_opened,
						   .started = on_started,
						   .context = counter };

	counter->by_thread = options->capture.program.count_by_thread;
	counter->reported = xcalloc(counter->run.events.events.count, sizeof(struct count));
	return run_open(&counter->run, options, &handlers) ?: counters_sweep(&counter->counters);
}

bool counter_run_until(struct counter *counter, u64 time)
{
	for (u64 wake = time; run_wait(&counter->run, MIN(wake, time));) {
		if (run_now(&counter->run) >= time)
			return true;
		if (program_take_moves(&counter->run.capture.program)) {
			counters_sweep(&counter->counters);
			counters_flush(&counter->counters);
		}
		wake = capture_drain(&counter->run.capture);
	}
	capture_stop(&counter->run.capture);
	return false;
}

static void hand_over(const struct counter *counter, struct count_set *set,
		      const struct count *counts, count_handler *handle, void *context)
{
	const struct event_list *list = &counter->run.events;
	AUTO_FREE struct count_row *rows = xcalloc(list->events.count, sizeof(*rows));

	for (u32 i = 0; i < list->events.count; i++)
		rows[i] = (struct count_row){ list->events.items[i].name,
					      list->events.items[i].kind->unit == UNIT_NS,
					      counts[i] };
	set->rows = rows;
	set->row_count = list->events.count;
	handle(context, set);
	set->rows = NULL;
}

static int busiest_first(const void *left, const void *right)
{
	const struct thread_counts *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->counts[0].time_enabled, a->counts[0].time_enabled) ?:
		       COMPARE(a->tid, b->tid);
}

static void report_threads(struct counter *counter, struct count_set *set, count_handler *handle,
			   void *context)
{
	ARRAY(struct thread_counts *) threads = {};

	capture_drain_all(&counter->run.capture);
	table_for_each(slot, &counter->threads)
		array_push(&threads, slot->value);
	array_sort(&threads, busiest_first);
	array_for_each(thread, &threads) {
		set->pid = (*thread)->pid;
		set->tid = (*thread)->tid;
		set->comm = (*thread)->comm;
		hand_over(counter, set, (*thread)->counts, handle, context);
	}
	free(threads.items);
	table_clear(&counter->threads, free);
}

/* A group that turns out to be multiplexed has its earlier time revised, by a little. */
static struct count count_since(struct count now, struct count before)
{
	u64 enabled = now.time_enabled - before.time_enabled;
	u64 running = now.time_running - MIN(before.time_running, now.time_running);

	return (struct count){ .raw = now.raw - before.raw,
			       .time_enabled = enabled,
			       .time_running = MIN(running, enabled) };
}

static void report_totals(struct counter *counter, struct count_set *set, count_handler *handle,
			  void *context)
{
	size_t count = counter->run.events.events.count;
	AUTO_FREE struct count *since = counter->reported;
	struct count *totals = counter->reported = xcalloc(count, sizeof(*totals));

	counters_add_totals(&counter->counters, totals);
	for (size_t i = 0; i < count; i++)
		since[i] = count_since(totals[i], since[i]);
	hand_over(counter, set, since, handle, context);
}

void counter_report(struct counter *counter, bool with_time, count_handler *handle, void *context)
{
	counters_flush(&counter->counters);

	u64 now = MIN(run_now(&counter->run), capture_end_time(&counter->run.capture));
	struct count_set set = { .time = with_time ? clock_ns(CLOCK_REALTIME) : 0,
				 .elapsed = now - counter->reported_at };

	counter->reported_at = now;
	(counter->by_thread ? report_threads : report_totals)(counter, &set, handle, context);
}

void counter_deinit(struct counter *counter)
{
	table_clear(&counter->threads, free);
	counters_deinit(&counter->counters);
	free(counter->reported);
	run_deinit(&counter->run);
}
