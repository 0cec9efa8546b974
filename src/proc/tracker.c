#include "proc/tracker.h"

#include <errno.h>
#include <signal.h>

#include "base/fs.h"
#include "proc/procfs.h"

void tracker_init(struct tracker *tracker, size_t max_open_files)
{
	files_init(&tracker->files, max_open_files);
	tracker->next_time = UINT64_MAX;
}

static void process_reset(struct process *process, struct space *space, bool is_complete)
{
	space_put(process->space);
	attachment_clear(&process->jit_map);
	*process =
		(struct process){ .pid = process->pid, .space = space, .is_complete = is_complete };
}

static void process_destroy(void *process)
{
	if (process)
		process_reset(process, NULL, false);
	free(process);
}

void tracker_deinit(struct tracker *tracker)
{
	table_clear(&tracker->processes, process_destroy);
	table_clear(&tracker->bystanders, NULL);
	free(tracker->pending.items);
	files_deinit(&tracker->files);
}

static struct process *get_or_add(struct tracker *tracker, u32 pid)
{
	struct process *process = table_get(&tracker->processes, pid);

	if (!process) {
		process = xcalloc(1, sizeof(*process));
		process->pid = pid;
		table_put(&tracker->processes, pid, process);
	}
	return process;
}

/* A "no" is remembered until the process execs or the next sweep, since asking reads /proc. */
static bool is_followed(struct tracker *tracker, u32 pid)
{
	if (table_get(&tracker->processes, pid))
		return true;
	if (!pid || table_get(&tracker->bystanders, pid))
		return false;
	if (tracker->hooks.covers(tracker->hooks.context, pid))
		return true;
	table_put(&tracker->bystanders, pid, tracker);
	return false;
}

static bool is_of_interest(struct tracker *tracker, const struct change *change)
{
	if (change->kind == CHANGE_EXEC || change->kind == CHANGE_FORK)
		table_remove(&tracker->bystanders, change->pid);
	switch (change->kind) {
	case CHANGE_FORK:
		return table_get(&tracker->processes, change->pid) ||
		       (tracker->follows_forks && is_followed(tracker, change->parent));
	case CHANGE_MAP:
		return change->mapping.start < change->mapping.end &&
		       is_followed(tracker, change->pid);
	case CHANGE_EXEC:
		return is_followed(tracker, change->pid);
	default:
		return change->kind == CHANGE_GAP;
	}
}

void tracker_announce(struct tracker *tracker, const struct change *change)
{
	if (!is_of_interest(tracker, change))
		return;

	struct pending_change pending = { .kind = change->kind,
					  .pid = change->pid,
					  .parent = change->parent,
					  .time = change->time,
					  .order = tracker->announced++,
					  .gap_end = change->gap_end };

	if (change->kind == CHANGE_MAP)
		pending.mapping =
			mapping_from_report(&tracker->files, &change->mapping, change->tid);
	tracker->unsorted |= tracker->pending.count &&
			     change->time < tracker->pending.items[tracker->pending.count - 1].time;
	array_push(&tracker->pending, pending);
	tracker->next_time = MIN(tracker->next_time, change->time);
}

static struct space *read_maps(struct tracker *tracker, u32 pid)
{
	u32 tid = procfs_live_thread(pid);
	AUTO_FREE char *maps = tid ? fs_read("/proc/%u/maps", tid) : NULL;
	struct space *space = NULL;

	tracker->unreadable_processes += tid && !maps && (errno == EACCES || errno == EPERM);
	for (char *rest = maps; rest;) {
		struct reported_mapping report;

		if (!procfs_parse_mapping(strsep(&rest, "\n"), &report))
			continue;
		/* A file's data mappings show where its text belongs, if that has been moved. */
		if (report.executable || report.inode || tracker->keeps_data) {
			struct mapping mapping = mapping_from_report(&tracker->files, &report, tid);

			space_insert(&space, &mapping);
		}
	}
	return space;
}

/* /proc shows the present, and the tracker is in the past: take out what has changed since. */
static void undo_pending(const struct tracker *tracker, u32 pid, struct space **space)
{
	for (size_t i = tracker->applied; i < tracker->pending.count; i++) {
		const struct pending_change *change = &tracker->pending.items[i];

		if (change->pid == pid && change->kind == CHANGE_MAP)
			space_remove(space, change->mapping.start, change->mapping.end);
		else if (change->pid == pid || change->kind == CHANGE_GAP)
			space_remove(space, 0, UINT64_MAX);
	}
}

static void complete(struct tracker *tracker, struct process *process)
{
	struct space *space = read_maps(tracker, process->pid);

	tracker->hooks.read_changes(tracker->hooks.context);
	undo_pending(tracker, process->pid, &space);
	/* What the records have told us is of the right time, so it goes on top. */
	for (size_t i = 0; process->space && i < process->space->mappings.count; i++) {
		file_ref(process->space->mappings.items[i].file);
		space_insert(&space, &process->space->mappings.items[i]);
	}
	space_put(process->space);
	process->space = space;
	process->is_complete = true;
}

struct process *tracker_process(struct tracker *tracker, u32 pid)
{
	struct process *process = get_or_add(tracker, pid);

	if (!process->is_complete && tracker->time >= tracker->blind_until)
		complete(tracker, process);
	return process;
}

void tracker_recheck(struct tracker *tracker, struct process *process)
{
	if (!process->space || tracker->time < MAX(process->recheck_at, tracker->blind_until))
		return;
	process->recheck_at = tracker->time + NS_PER_SEC;
	complete(tracker, process);
}

static void apply_fork(struct tracker *tracker, const struct pending_change *fork)
{
	process_destroy(table_remove(&tracker->processes, fork->pid));
	if (!tracker->follows_forks || !is_followed(tracker, fork->parent))
		return;

	const struct process *parent = tracker_process(tracker, fork->parent);
	bool is_complete = parent->is_complete && parent->space && parent->space->mappings.count;

	process_reset(get_or_add(tracker, fork->pid), space_share(parent->space), is_complete);
}

static void apply_gap(struct tracker *tracker, u64 end)
{
	tracker->gaps++;
	tracker->blind_until = MAX(tracker->blind_until, end);
	table_for_each(slot, &tracker->processes)
		process_reset(slot->value, NULL, false);
}

/* Anonymous code in the place of a file's may be a copy of it, moved onto huge pages. */
static void apply_map(struct process *process, struct mapping mapping)
{
	const struct mapping *replaced = mapping.executable && !mapping.file ?
						 space_find(process->space, mapping.start) :
						 NULL;

	if (replaced && replaced->file && replaced->executable) {
		mapping.file = file_ref(replaced->file);
		mapping.offset = replaced->offset + (mapping.start - replaced->start);
	}
	space_insert(&process->space, &mapping);
}

static void apply(struct tracker *tracker, const struct pending_change *change)
{
	if (change->kind == CHANGE_GAP)
		apply_gap(tracker, change->gap_end);
	else if (change->time < tracker->blind_until)
		file_put(change->mapping.file);
	else if (change->kind == CHANGE_FORK)
		apply_fork(tracker, change);
	else if (change->kind == CHANGE_EXEC)
		process_reset(get_or_add(tracker, change->pid), NULL, true);
	else
		apply_map(get_or_add(tracker, change->pid), change->mapping);
}

static int compare_pending(const void *left, const void *right)
{
	const struct pending_change *a = left, *b = right;

	return COMPARE(a->time, b->time) ?: COMPARE(a->order, b->order);
}

static void drop_applied(struct tracker *tracker)
{
	tracker->pending.count -= tracker->applied;
	memmove(tracker->pending.items, tracker->pending.items + tracker->applied,
		tracker->pending.count * sizeof(struct pending_change));
	tracker->applied = 0;
}

void tracker_apply_pending(struct tracker *tracker)
{
	/* Applying a fork may read /proc, and so announce more changes. */
	while (tracker->applied < tracker->pending.count) {
		if (tracker->unsorted || tracker->applied > tracker->pending.count / 2)
			drop_applied(tracker);
		if (tracker->unsorted)
			array_sort(&tracker->pending, compare_pending);
		tracker->unsorted = false;

		struct pending_change change = tracker->pending.items[tracker->applied];

		tracker->next_time = change.time;
		if (change.time > tracker->time)
			return;
		tracker->applied++;
		apply(tracker, &change);
	}
	tracker->next_time = UINT64_MAX;
}

struct sweep {
	u64 now, reached;
};

/* A process that is gone stays until the samples have passed the time when that was noticed. */
static bool drop_if_gone(void *value, void *context)
{
	struct process *process = value;
	const struct sweep *sweep = context;

	if (!process->gone_at && kill((pid_t)process->pid, 0) && errno == ESRCH)
		process->gone_at = sweep->now;
	if (!process->gone_at || process->gone_at >= sweep->reached)
		return false;
	process_destroy(process);
	return true;
}

void tracker_sweep(struct tracker *tracker, u64 now)
{
	table_prune(&tracker->processes, drop_if_gone, &(struct sweep){ now, tracker->time });
	table_clear(&tracker->bystanders, NULL);
	files_sweep(&tracker->files, now);
}

void tracker_remap(struct tracker *tracker, u32 pid, u64 start, u64 end, u64 new_start, u64 new_end)
{
	struct process *process = get_or_add(tracker, pid);
	const struct mapping *old = new_end ? space_find(process->space, start) : NULL;
	struct mapping moved = old ? *old : (struct mapping){};

	moved.offset += start - moved.start;
	moved.start = new_start;
	moved.end = new_end;
	file_ref(moved.file);
	if (start < end)
		space_remove(&process->space, start, end);
	if (old)
		space_insert(&process->space, &moved);
	else if (new_end)
		space_remove(&process->space, new_start, new_end);
}
