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
	space_put(process->before_gap);
	attachment_clear(&process->jit_map);
	attachment_clear(&process->sites);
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
	table_clear(&tracker->non_targets, NULL);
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
	if (!pid || table_get(&tracker->non_targets, pid))
		return false;
	if (tracker->host->is_target(tracker->host, pid))
		return true;
	table_put(&tracker->non_targets, pid, tracker);
	return false;
}

static bool is_of_interest(struct tracker *tracker, const struct change *change)
{
	if (change->kind == CHANGE_EXEC || change->kind == CHANGE_FORK)
		table_remove(&tracker->non_targets, change->pid);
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

/*
 * The host shows the present, and the tracker is in the past: takes out what has changed since.
 * Returns false if some of those changes were lost.
 */
static bool undo_pending(const struct tracker *tracker, u32 pid, struct space **space)
{
	bool has_gap = false;

	for (size_t i = tracker->applied; i < tracker->pending.count; i++) {
		const struct pending_change *change = &tracker->pending.items[i];

		if (change->kind == CHANGE_GAP)
			has_gap = true;
		else if (change->pid == pid && change->kind == CHANGE_MAP)
			space_remove(space, change->mapping.start, change->mapping.end);
		else if (change->pid == pid && change->kind != CHANGE_UNMAP)
			space_remove(space, 0, UINT64_MAX);
	}
	return !has_gap;
}

static void overlay(struct space **space, const struct space *top)
{
	space_for_each(mapping, top) {
		file_ref(mapping->file);
		space_insert(space, mapping);
	}
}

static bool is_same_mapping(const struct mapping *old, const struct mapping *present)
{
	if (old->executable != present->executable)
		return false;
	if (present->kind == MAPPING_FILE)
		return old->file == present->file &&
		       old->start - old->offset == present->start - present->offset;
	if (present->executable)
		return old->kind == present->kind || old->checked_for_moved_text;
	if (present->kind == MAPPING_ANONYMOUS || present->kind == MAPPING_SHARED)
		return old->kind == present->kind && old->start == present->start &&
		       old->end == present->end;
	return old->kind == present->kind;
}

/*
 * The lost changes are usually some other process's. A mapping that was there before the gap, and
 * still is, was there throughout, unless its process is one that unloads code and may load it
 * again.
 */
static void keep_what_outlasted_gap(struct process *process, const struct space *present)
{
	struct space *kept = NULL;

	space_for_each(old, process->swaps_code ? NULL : process->before_gap) {
		space_for_each_in(mapping, present, old->start, old->end) {
			if (!is_same_mapping(old, mapping))
				continue;

			struct mapping part = mapping_slice(old, mapping->start, mapping->end);

			space_insert(&kept, &part);
		}
	}
	/* It may be another program by now. */
	if (!kept)
		attachment_clear(&process->jit_map);
	overlay(&kept, process->space);
	space_put(process->space);
	space_put(process->before_gap);
	process->space = kept;
	process->before_gap = NULL;
}

static void complete(struct tracker *tracker, struct process *process)
{
	struct space *present = read_maps(tracker, process->pid);

	tracker->host->read_changes(tracker->host);

	bool knows_all_changes = undo_pending(tracker, process->pid, &present);

	if (process->before_gap)
		keep_what_outlasted_gap(process, present);
	process->is_complete = tracker->time >= tracker->blind_until;
	process->has_lost_code = false;
	if (!process->is_complete || !knows_all_changes) {
		space_put(present);
		return;
	}
	/* What the records have told us is of the right time, so it goes on top. */
	overlay(&present, process->space);
	space_put(process->space);
	process->space = present;
}

struct process *tracker_process(struct tracker *tracker, u32 pid)
{
	struct process *process = get_or_add(tracker, pid);

	if (!process->is_complete && (process->before_gap || tracker->time >= tracker->blind_until))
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
	bool is_complete = parent->is_complete && space_at_or_above(parent->space, 0);

	process_reset(get_or_add(tracker, fork->pid), space_share(parent->space), is_complete);
}

static void apply_gap(struct tracker *tracker, u64 end)
{
	tracker->gaps++;
	tracker->blind_until = MAX(tracker->blind_until, end);
	table_for_each(slot, &tracker->processes) {
		struct process *process = slot->value;

		if (process->before_gap) {
			overlay(&process->before_gap, process->space);
			space_put(process->space);
		} else {
			process->before_gap = process->space;
		}
		if (!process->before_gap)
			attachment_clear(&process->jit_map);
		process->space = NULL;
		process->is_complete = false;
		process->code = (struct code_size){};
	}
}

/* Returns whether there was code in the range. */
static bool unmap(struct process *process, u64 start, u64 end)
{
	bool has_code = false;

	if (start >= end)
		return false;
	space_for_each_in(mapping, process->space, start, end) {
		has_code |= mapping->executable;
		process->swaps_code |= mapping->executable && mapping->kind == MAPPING_FILE;
	}
	space_remove(&process->space, start, end);
	space_remove(&process->before_gap, start, end);
	return has_code;
}

/* A lost change may have undone this one, so it tells only what is no longer there. */
static void apply_within_gap(struct tracker *tracker, const struct pending_change *change)
{
	struct process *process = table_get(&tracker->processes, change->pid);

	if (process && (change->kind == CHANGE_EXEC || change->kind == CHANGE_FORK))
		process_reset(process, NULL, false);
	else if (process)
		unmap(process, change->mapping.start, change->mapping.end);
	file_put(change->mapping.file);
}

/* Anonymous code in the place of a file's may be a copy of it, moved onto huge pages. */
static void apply_map(struct process *process, struct mapping mapping)
{
	const struct mapping *replaced = space_find(process->space, mapping.start);

	if (mapping.executable && replaced && replaced->file && replaced->executable) {
		if (mapping.file) {
			process->swaps_code |= mapping.file != replaced->file;
		} else {
			mapping.file = file_ref(replaced->file);
			mapping.offset = replaced->offset + (mapping.start - replaced->start);
		}
	}
	process->code.has_grown |= mapping.executable;
	space_insert(&process->space, &mapping);
}

static void apply(struct tracker *tracker, const struct pending_change *change)
{
	if (change->kind == CHANGE_GAP)
		apply_gap(tracker, change->gap_end);
	else if (change->time < tracker->blind_until)
		apply_within_gap(tracker, change);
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
	table_clear(&tracker->non_targets, NULL);
	files_sweep(&tracker->files, now);
}

/* One call can move several mappings, and the last one takes up any growth. */
static struct space *copy_moved(const struct space *space, u64 start, u64 end, u64 new_start,
				u64 new_end)
{
	struct space *moved = NULL;
	/* With MREMAP_DONTUNMAP nothing is taken away, so the old range is empty. */
	u64 length = start < end ? MIN(end - start, new_end - new_start) : new_end - new_start;

	if (!length)
		return NULL;
	space_for_each_in(mapping, space, start, start + length) {
		struct mapping piece = mapping_slice(mapping, start, start + length);

		piece.start = new_start + (piece.start - start);
		piece.end = piece.end < start + length ? new_start + (piece.end - start) : new_end;
		space_insert(&moved, &piece);
	}
	return moved;
}

void tracker_remap(struct tracker *tracker, u32 pid, u64 start, u64 end, u64 new_start, u64 new_end)
{
	struct process *process = get_or_add(tracker, pid);
	struct space *moved = copy_moved(process->space, start, end, new_start, new_end);

	process->has_lost_code |= unmap(process, start, end);
	process->has_lost_code |= unmap(process, new_start, new_end);
	overlay(&process->space, moved);
	space_put(moved);
}
