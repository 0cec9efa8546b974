#include "proc/tracker.h"

#include "base/log.h"

#define RECHECK_EVERY_NS NS_PER_SEC
#define RECHECK_AFTER_REMAP_NS (50 * NS_PER_MS)

void tracker_init(struct tracker *tracker, size_t max_open_files)
{
	files_init(&tracker->files, tracker->host, max_open_files);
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
	if (tracker->host->is_target(tracker->host, pid))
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
	case CHANGE_UNMAP:
		return change->mapping.start < change->mapping.end &&
		       is_followed(tracker, change->pid);
	case CHANGE_EXEC:
		return is_followed(tracker, change->pid);
	default:
		return change->kind == CHANGE_GAP;
	}
}

/* Only a 32-bit process has its vDSO this low. */
static void notice_32_bits(struct tracker *tracker, u32 pid, const struct mapping *mapping)
{
	if (!tracker->needs_64_bits || mapping->kind != MAPPING_VDSO || mapping->start > UINT32_MAX)
		return;
	tracker->needs_64_bits = false;
	log_note(
		"the system calls of 32-bit processes, such as %u, are missing: 'raw_syscalls:*' has them",
		pid);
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

	if (change->kind == CHANGE_MAP) {
		pending.mapping =
			mapping_from_report(&tracker->files, &change->mapping, change->tid);
		notice_32_bits(tracker, change->pid, &pending.mapping);
	} else if (change->kind == CHANGE_UNMAP) {
		pending.mapping.start = change->mapping.start;
		pending.mapping.end = change->mapping.end;
	}
	tracker->unsorted |= tracker->pending.count &&
			     change->time < tracker->pending.items[tracker->pending.count - 1].time;
	array_push(&tracker->pending, pending);
	tracker->next_time = MIN(tracker->next_time, change->time);
}

static struct space *read_maps(struct tracker *tracker, u32 pid)
{
	struct mapping_list list = {};
	struct space *space = NULL;

	tracker->host->read_mappings(tracker->host, pid, &list);
	tracker->unreadable_processes += list.is_denied;
	array_for_each(report, &list.all) {
		/* A file's data mappings show where its text belongs, if that has been moved. */
		if (report->executable || report->inode || tracker->keeps_data) {
			struct mapping mapping =
				mapping_from_report(&tracker->files, report, list.tid);

			notice_32_bits(tracker, pid, &mapping);
			space_insert(&space, &mapping);
		}
	}
	mapping_list_deinit(&list);
	return space;
}

/* /proc shows the present, and the tracker is in the past: take out what has changed since. */
static void undo_pending(const struct tracker *tracker, u32 pid, struct space **space)
{
	for (size_t i = tracker->applied; i < tracker->pending.count; i++) {
		const struct pending_change *change = &tracker->pending.items[i];

		if (change->pid == pid && change->kind == CHANGE_MAP)
			space_remove(space, change->mapping.start, change->mapping.end);
		else if (change->kind == CHANGE_UNMAP)
			continue;
		else if (change->pid == pid || change->kind == CHANGE_GAP)
			space_remove(space, 0, UINT64_MAX);
	}
}

static void complete(struct tracker *tracker, struct process *process)
{
	struct space *space = read_maps(tracker, process->pid);

	tracker->host->read_changes(tracker->host);
	undo_pending(tracker, process->pid, &space);
	/* What the records have told us is of the right time, so it goes on top. */
	for (size_t i = 0; process->space && i < process->space->mappings.count; i++) {
		file_ref(process->space->mappings.items[i].file);
		space_insert(&space, &process->space->mappings.items[i]);
	}
	space_put(process->space);
	process->space = space;
	process->is_complete = true;
	process->has_lost_code = false;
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
	u64 pause = process->has_lost_code ? RECHECK_AFTER_REMAP_NS : RECHECK_EVERY_NS;

	if (!process->space || tracker->time < tracker->blind_until ||
	    (process->rechecked_at && tracker->time < process->rechecked_at + pause))
		return;
	process->rechecked_at = tracker->time;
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
	process->code.has_grown |= mapping.executable;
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
	else if (change->kind == CHANGE_UNMAP)
		tracker_remap(tracker, change->pid, change->mapping.start, change->mapping.end, 0,
			      0);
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
	struct host *host;
	u64 now, reached;
};

/* A process that is gone stays until the samples have passed the time when that was noticed. */
static bool drop_if_gone(void *value, void *context)
{
	struct process *process = value;
	const struct sweep *sweep = context;

	if (!process->gone_at && sweep->host->is_gone(sweep->host, process->pid))
		process->gone_at = sweep->now;
	if (!process->gone_at || process->gone_at >= sweep->reached)
		return false;
	process_destroy(process);
	return true;
}

void tracker_sweep(struct tracker *tracker, u64 now)
{
	table_prune(&tracker->processes, drop_if_gone,
		    &(struct sweep){ .host = tracker->host, .now = now, .reached = tracker->time });
	table_clear(&tracker->bystanders, NULL);
	files_sweep(&tracker->files, now);
}

/* One call can move several mappings, and the last one takes up any growth. */
static struct space *copy_moved(const struct space *space, u64 start, u64 end, u64 new_start,
				u64 new_end)
{
	struct space *moved = NULL;
	/* With MREMAP_DONTUNMAP nothing is taken away, so the old range is empty. */
	u64 length = start < end ? MIN(end - start, new_end - new_start) : new_end - new_start;

	for (size_t i = space_search(space, start);
	     space && i < space->mappings.count && space->mappings.items[i].start < start + length;
	     i++) {
		struct mapping piece = space->mappings.items[i];
		u64 first = MAX(piece.start, start);

		piece.offset += first - piece.start;
		piece.start = new_start + (first - start);
		piece.end = piece.end < start + length ? new_start + (piece.end - start) : new_end;
		file_ref(piece.file);
		space_insert(&moved, &piece);
	}
	return moved;
}

/* Returns whether there was code in the range. Most of what is unmapped was never in the space. */
static bool unmap(struct process *process, u64 start, u64 end)
{
	const struct space *space = process->space;
	bool has_any = false, has_code = false;

	for (size_t i = space_search(space, start);
	     start < end && space && i < space->mappings.count &&
	     space->mappings.items[i].start < end;
	     i++) {
		has_any = true;
		has_code |= space->mappings.items[i].executable;
	}
	if (has_any)
		space_remove(&process->space, start, end);
	return has_code;
}

void tracker_remap(struct tracker *tracker, u32 pid, u64 start, u64 end, u64 new_start, u64 new_end)
{
	struct process *process = get_or_add(tracker, pid);
	struct space *moved = copy_moved(process->space, start, end, new_start, new_end);

	process->has_lost_code |= unmap(process, start, end);
	process->has_lost_code |= unmap(process, new_start, new_end);
	for (size_t i = 0; moved && i < moved->mappings.count; i++) {
		file_ref(moved->mappings.items[i].file);
		space_insert(&process->space, &moved->mappings.items[i]);
	}
	space_put(moved);
}
