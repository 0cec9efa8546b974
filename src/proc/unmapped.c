#include "proc/unmapped.h"

/* A JIT compiler changes its code all the time, so readings that find nothing grow rarer. */
#define SHORTEST_PAUSE_NS (10 * NS_PER_MS)
#define LONGEST_PAUSE_NS (5 * NS_PER_SEC)

static bool is_same_code(const struct mapping *known, const struct reported_mapping *present)
{
	return present->inode == known->file->inode &&
	       present->start - present->offset == known->start - known->offset;
}

static bool is_announced(const struct tracker *tracker, u32 pid, const struct mapping *known)
{
	for (size_t i = tracker->applied; i < tracker->pending.count; i++) {
		const struct pending_change *change = &tracker->pending.items[i];
		bool overlaps =
			change->mapping.start < known->end && known->start < change->mapping.end;
		bool is_partial = change->kind == CHANGE_MAP || change->kind == CHANGE_UNMAP;

		if (change->kind == CHANGE_GAP || (change->pid == pid && (overlaps || !is_partial)))
			return true;
	}
	return false;
}

/* Returns whether the file's code has gone from there. `present` starts no later than needed. */
static bool announce_if_gone(struct tracker *tracker, u32 pid, const struct mapping *known,
			     const struct reported_mapping *present,
			     const struct reported_mapping *end, u64 now)
{
	bool is_there = false, is_replaced = false;

	for (; present < end && present->start < known->end; present++) {
		is_there |= is_same_code(known, present);
		is_replaced |= present->executable && !is_same_code(known, present);
	}
	if ((is_there && !is_replaced) || is_announced(tracker, pid, known))
		return false;
	/* Where nothing has taken its place, its names do no harm to the samples still to come. */
	tracker_announce(tracker, &(struct change){ .kind = CHANGE_UNMAP,
						    .time = is_replaced ? tracker->time : now,
						    .pid = pid,
						    .mapping = { .start = known->start,
								 .end = known->end } });
	return true;
}

static bool announce_what_has_gone(struct tracker *tracker, const struct process *process)
{
	struct host *host = tracker->host;
	struct mapping_list present = {};
	size_t first = 0;
	bool any = false;

	host->read_mappings(host, process->pid, &present);

	u64 now = host->now(host);

	host->read_changes(host);
	space_for_each(known, process->space) {
		while (first < present.all.count && present.all.items[first].end <= known->start)
			first++;
		/* Text that was copied onto huge pages has already been compared with its file. */
		if (present.all.count && known->executable && known->kind == MAPPING_FILE &&
		    !known->checked_for_moved_text)
			any |= announce_if_gone(tracker, process->pid, known,
						present.all.items + first,
						present.all.items + present.all.count, now);
	}
	mapping_list_deinit(&present);
	return any;
}

void unmapped_check(struct tracker *tracker, struct process *process, u16 code_pages)
{
	struct code_size *code = &process->code;

	if (!process->space || tracker->time < code->next_reading)
		return;

	u16 excess = process->space->code_bytes / getpagesize() - code_pages;

	code->pages = code_pages;
	code->has_grown = false;
	if (!excess || excess == code->excess)
		return;
	code->excess = excess;
	if (announce_what_has_gone(tracker, process))
		*code = (struct code_size){ .has_grown = true };
	code->pause = MIN(MAX(2 * code->pause, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS);
	code->next_reading = tracker->time + code->pause;
	tracker_advance(tracker, tracker->time);
}
