#include "capture/drain.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/thread.h"

/* The resolving thread comes at least ten times a second unless it is held up. */
#define STANDBY_PATIENCE_MS 250
/* A ring wakes its reader at each quarter, and the first quarter is the other thread's. */
#define STANDBY_EIGHTHS_FULL 3

void drain_init(struct drain *drain, struct sources *sources, struct rings *rings,
		const struct program_options *options)
{
	*drain = (struct drain){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.sources = sources,
		.rings = rings,
		.waits = { .min_block_ns = options->min_block_ns, .are_whole = options->wakers },
		.losses = xcalloc(sources->events->events.count, sizeof(*drain->losses)),
		.standby_epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
	};
	sweep_init(&drain->sweep, options->min_block_ns);
	drain->has_off_cpu = event_list_has_kind(sources->events, &off_cpu_kind);
}

void drain_deinit(struct drain *drain)
{
	if (!drain->sources)
		return;
	drain_stop_standby(drain);
	close_fd(&drain->standby_epoll_fd);
	close_fd(&drain->stop_fd);
	sweep_deinit(&drain->sweep);
	waits_deinit(&drain->waits);
	backlog_deinit(&drain->backlog);
	free(drain->losses);
}

/* Has every process's mappings read again. */
static void add_gap(struct drain *drain, u64 time)
{
	changes_add(&drain->backlog.changes,
		    &(struct change){ .kind = CHANGE_GAP, .time = time, .gap_end = time });
}

void drain_follow_new_cpus(struct drain *drain)
{
	drain->starters_due = 0;
	/* Those CPUs ran unwatched for a moment. */
	add_gap(drain, program_now(drain->sources->program));
}

struct cpu_reader {
	struct drain *drain;
	u32 cpu;
};

static void on_change(void *context, const struct change *change)
{
	changes_add(&((struct cpu_reader *)context)->drain->backlog.changes, change);
}

static void on_throttled(void *context, u64 id)
{
	const struct cpu_reader *reader = context;
	struct source_totals *totals = sources_totals_of(reader->drain->sources, reader->cpu, id);

	if (totals)
		totals->throttled++;
}

static void on_bypassed(void *context, u64 id)
{
	const struct cpu_reader *reader = context;
	struct source_totals *totals = sources_totals_of(reader->drain->sources, reader->cpu, id);

	if (totals)
		totals->bypassed++;
}

void drain_changes(struct drain *drain)
{
	struct cpu_reader reader = { .drain = drain };
	const struct sideband_handlers handlers = {
		.change = on_change,
		.throttled = on_throttled,
		.bypassed = on_bypassed,
		.context = &reader,
		.clock_offset = drain->sources->program->clock_offset,
	};

	for (; reader.cpu < drain->sources->cpu_count; reader.cpu++)
		sideband_read(&drain->sources->by_cpu[reader.cpu].sideband, &handlers);
}

static bool add_record(void *context, const struct record *record)
{
	struct drain *drain = context;
	struct batch *batch = drain->backlog.last;

	/* Records can be a moment out of order where one program interrupted another. */
	drain->reached = MAX(drain->reached, record->time);
	if (record_is_of_wait(record))
		waits_update(&drain->waits, record, batch, drain->reached);
	else
		batch_borrow(batch, record)->time = drain->reached;
	return !batch_is_full(batch);
}

/* Adds the event's loss if the merge has reached it. Returns the time of one that is ahead. */
static u64 add_event_loss(struct drain *drain, u32 event)
{
	const volatile struct event_state *state = &drain->sources->program->events[event];
	struct ring_loss *loss = &drain->losses[event];

	if (loss->pending && loss->time <= drain->reached) {
		add_record(drain, &(struct record){ .kind = RECORD_LOSS,
						    .event = event,
						    .period = loss->pending });
		loss->reported += loss->pending;
		loss->pending = 0;
	}
	if (!loss->pending) {
		loss->pending = state->lost - loss->reported;
		loss->time = state->lost_at;
	}
	return loss->pending ? loss->time : UINT64_MAX;
}

static u64 add_losses(struct drain *drain)
{
	u64 next = UINT64_MAX, remap_lost_at = drain->sources->program->control->remap_lost_at;

	if (remap_lost_at != drain->remap_loss_reported)
		add_gap(drain, remap_lost_at);
	drain->remap_loss_reported = remap_lost_at;
	for (u32 event = 0; event < drain->sources->events->events.count; event++) {
		u64 ahead = add_event_loss(drain, event);

		next = MIN(next, ahead);
	}
	return next;
}

static void release_rings(struct drain *drain)
{
	merge_release(drain->rings->ready.items, drain->rings->ready.count);
}

enum merge_result drain_until(struct drain *drain, u64 horizon)
{
	struct batch *batch = backlog_last(&drain->backlog);

	if (!batch)
		return MERGE_BLOCKED;
	/* Any mapping that a record before the horizon needs was reported before it. */
	drain_changes(drain);

	u64 next_loss = add_losses(drain), stop = MIN(horizon, next_loss);
	enum merge_result result = merge_rings(drain->rings->ready.items, drain->rings->ready.count,
					       stop, add_record, drain);

	if (result == MERGE_REACHED)
		drain->reached = MAX(drain->reached, stop);
	batch->reached = drain->reached;
	if (!batch->lent_bytes)
		release_rings(drain);
	return result == MERGE_REACHED && next_loss <= horizon ? MERGE_MORE : result;
}

/* Returns false if the rings must be drained before it can go on. */
static bool sweep_if_due(struct drain *drain, u64 now)
{
	const struct program *program = drain->sources->program;

	if (program_take_moves(program))
		sweep_hasten(&drain->sweep);
	if (drain->sweep.fd < 0 && now >= drain->sweep.due_at && now < program->control->until) {
		waits_forget(&drain->waits, sweep_silence_limit(&drain->sweep));
		sweep_begin(&drain->sweep, program, false);
	}
	return sweep_continue(&drain->sweep, drain->rings);
}

u64 drain_step(struct drain *drain)
{
	u64 now = program_now(drain->sources->program);
	u64 age = now - drain->sources->program->control->started_at;

	if (age >= drain->starters_due)
		drain->starters_due = sources_stop_starters(drain->sources, age);

	enum merge_result result = drain_until(drain, now - MERGE_SLACK_NS);

	if (result == MERGE_MORE)
		return 0;
	if (result == MERGE_BLOCKED || (drain->has_off_cpu && !sweep_if_due(drain, now)) ||
	    rings_are_filling(drain->rings))
		return now + MERGE_RETRY_NS;
	return drain->has_off_cpu ? drain->sweep.due_at : UINT64_MAX;
}

struct batch *drain_take_batch(struct drain *drain)
{
	drain->drained_at = program_now(drain->sources->program);
	drain->in_hand = backlog_take(&drain->backlog);
	return drain->in_hand;
}

void drain_return_batch(struct drain *drain)
{
	backlog_recycle(&drain->backlog, drain->in_hand);
	drain->in_hand = NULL;
	release_rings(drain);
}

/* What it takes has to wait, so nothing may stay in the rings. */
static u64 step_without_loans(struct drain *drain)
{
	if (drain->in_hand)
		batch_end_loans(drain->in_hand);

	u64 wanted = drain_step(drain);

	batch_end_loans(drain->backlog.last);
	release_rings(drain);
	return wanted;
}

static bool needs_standby(const struct drain *drain, u64 now)
{
	if (drain->backlog.changes.length >= BACKLOG_CHANGE_BYTES ||
	    drain->backlog.batch_count >= BACKLOG_RECORD_BYTES / BATCH_BYTES)
		return false;
	return now > drain->drained_at + STANDBY_PATIENCE_MS * NS_PER_MS ||
	       rings_hold_over(drain->rings, drain->rings->size / 8 * STANDBY_EIGHTHS_FULL);
}

/* Returns how many milliseconds it may sleep. */
static int stand_in(struct drain *drain)
{
	u64 now = program_now(drain->sources->program), wanted = UINT64_MAX;

	pthread_mutex_lock(&drain->lock);
	if (needs_standby(drain, now))
		wanted = step_without_loans(drain);
	pthread_mutex_unlock(&drain->lock);
	if (wanted <= now)
		return 0;
	return (int)MIN((wanted - now) / NS_PER_MS + 1, STANDBY_PATIENCE_MS);
}

static void *stand_by(void *argument)
{
	struct drain *drain = argument;
	struct epoll_event woken[64];

	for (int patience = STANDBY_PATIENCE_MS;; patience = stand_in(drain)) {
		int count = epoll_wait(drain->standby_epoll_fd, woken, ARRAY_SIZE(woken), patience);

		/* Only `stop_fd` is watched with data. */
		for (int i = 0; i < count; i++) {
			if (woken[i].data.u32)
				return NULL;
		}
	}
}

void drain_share_wakeups(struct drain *drain, bool is_shared)
{
	struct epoll_event wake = { .events = is_shared ? EPOLLIN | EPOLLET : 0 };

	if (drain->has_standby)
		epoll_ctl(drain->standby_epoll_fd, EPOLL_CTL_MOD, drain->wakeups_fd, &wake);
}

void drain_start(struct drain *drain, int wakeups_fd)
{
	struct epoll_event stop = { .events = EPOLLIN, .data.u32 = 1 };
	struct epoll_event wake = { .events = EPOLLIN | EPOLLET };

	drain->wakeups_fd = wakeups_fd;
	drain->reached = drain->drained_at = drain->sources->program->control->started_at;
	if (drain->has_off_cpu)
		sweep_if_due(drain, drain->reached);
	/* Without the thread, the rings alone ride out a pause, and count what they lose. */
	drain->has_standby =
		drain->rings->size &&
		!epoll_ctl(drain->standby_epoll_fd, EPOLL_CTL_ADD, wakeups_fd, &wake) &&
		!epoll_ctl(drain->standby_epoll_fd, EPOLL_CTL_ADD, drain->stop_fd, &stop) &&
		thread_start(&drain->standby, stand_by, drain);
}

void drain_stop_standby(struct drain *drain)
{
	if (!drain->has_standby)
		return;
	eventfd_write(drain->stop_fd, 1);
	pthread_join(drain->standby, NULL);
	drain->has_standby = false;
}

void drain_begin_last_sweep(struct drain *drain)
{
	drain->waits.is_finishing = true;
	sweep_begin(&drain->sweep, drain->sources->program, true);
}
