#include "capture/sideband.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "capture/perf.h"

#define MAX_RECORD (PATH_MAX + 256)

/* Each of these is followed by more, and ends with the time. */
struct mmap2_record {
	struct perf_event_header header;
	u32 pid, tid;
	u64 start, length, offset;
	u32 major, minor;
	u64 inode, generation;
	u32 protection, flags;
	char path[];
};

struct task_record {
	struct perf_event_header header;
	u32 pid, parent, tid;
};

struct cgroup_record {
	struct perf_event_header header;
	u64 id;
	char path[];
};

struct throttle_record {
	struct perf_event_header header;
	u64 time, id;
};

enum sideband_result sideband_open(struct sideband *sideband, u32 cpu, u64 size, bool data_mappings)
{
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.mmap = 1,
		.mmap2 = 1,
		.mmap_data = data_mappings,
		.comm = 1,
		.comm_exec = 1,
		.ksymbol = 1,
		.cgroup = 1,
		/* Wake at once, so that a new file can be opened before it vanishes. */
		.watermark = 1,
		.wakeup_watermark = 1,
	};

	*sideband = (struct sideband){ .fd = perf_open(&attr, -1, (int)cpu, -1) };
	if (sideband->fd < 0)
		return SIDEBAND_FAILED;

	void *page = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED,
			  sideband->fd, 0);

	if (page == MAP_FAILED) {
		int error = errno;

		close_fd(&sideband->fd);
		errno = error;
		return error == EPERM ? SIDEBAND_TOO_LARGE : SIDEBAND_FAILED;
	}
	sideband->page = page;
	sideband->size = size;
	return SIDEBAND_OPENED;
}

void sideband_close(struct sideband *sideband)
{
	if (!sideband->page)
		return;
	munmap(sideband->page, getpagesize() + sideband->size);
	close(sideband->fd);
	sideband->page = NULL;
}

static void parse_mapping(struct change *change, const struct mmap2_record *record)
{
	change->kind = CHANGE_MAP;
	change->pid = record->pid;
	change->tid = record->tid;
	change->mapping = (struct reported_mapping){
		.start = record->start,
		.end = record->start + record->length,
		.offset = record->offset,
		.device = makedev(record->major, record->minor),
		.inode = record->inode,
		.accessible = record->protection != PROT_NONE,
		.executable = record->protection & PROT_EXEC,
		.shared = record->flags & MAP_SHARED,
		.path = record->path,
	};
}

static bool parse_change(struct change *change, const struct perf_event_header *header)
{
	const struct task_record *task = (const void *)header;

	*change = (struct change){ .time = ((const u64 *)header)[header->size / sizeof(u64) - 1],
				   .pid = task->pid };
	switch (header->type) {
	case PERF_RECORD_MMAP2:
		parse_mapping(change, (const void *)header);
		return true;
	case PERF_RECORD_COMM:
		change->kind = CHANGE_EXEC;
		return header->misc & PERF_RECORD_MISC_COMM_EXEC;
	case PERF_RECORD_CGROUP:
		change->kind = CHANGE_CGROUP;
		change->cgroup_id = ((const struct cgroup_record *)header)->id;
		change->mapping.path = ((const struct cgroup_record *)header)->path;
		return true;
	case PERF_RECORD_FORK:
		change->kind = CHANGE_FORK;
		change->parent = task->parent;
		return task->pid == task->tid;
	default:
		change->kind = CHANGE_KERNEL_CODE;
		return header->type == PERF_RECORD_KSYMBOL;
	}
}

static void dispatch(struct sideband *sideband, const struct perf_event_header *header,
		     const struct sideband_handlers *handlers)
{
	struct change change;

	if (header->type == PERF_RECORD_THROTTLE) {
		handlers->throttled(handlers->context,
				    ((const struct throttle_record *)header)->id);
	} else if (header->type == PERF_RECORD_SAMPLE) {
		handlers->bypassed(handlers->context, *(const u64 *)(header + 1));
	} else if (header->type != PERF_RECORD_UNTHROTTLE && header->type != PERF_RECORD_LOST) {
		if (parse_change(&change, header))
			handlers->change(handlers->context, &change);
		sideband->last_time = change.time;
	}
}

/* Copies records out, since they can wrap. Returns the time until which none of them is missing. */
static u64 read_records(struct sideband *sideband, u64 start, u64 head,
			const struct sideband_handlers *handlers)
{
	u64 whole_until = UINT64_MAX;
	const u8 *data = (const u8 *)sideband->page + sideband->page->data_offset;
	u64 record[MAX_RECORD / sizeof(u64)];

	for (u64 tail = start; tail < head;) {
		size_t offset = tail & (sideband->size - 1);
		const struct perf_event_header *header = (const void *)(data + offset);
		size_t size = header->size;
		size_t wanted = MIN(size, sizeof(record)),
		       first = MIN(wanted, sideband->size - offset);

		/* A small record can fit after a loss. A loss at the start is old news. */
		if (header->type == PERF_RECORD_LOST && tail != start)
			whole_until = MIN(whole_until, sideband->last_time);
		memcpy(record, data + offset, first);
		memcpy((u8 *)record + first, data, wanted - first);
		dispatch(sideband, (const void *)record, handlers);
		tail += size;
	}
	return MIN(whole_until, sideband->last_time);
}

void sideband_read(struct sideband *sideband, const struct sideband_handlers *handlers)
{
	if (!sideband->page)
		return;

	u64 tail = sideband->page->data_tail,
	    head = __atomic_load_n(&sideband->page->data_head, __ATOMIC_ACQUIRE);

	if (head == tail)
		return;

	u64 whole_until = read_records(sideband, tail, head, handlers);

	__atomic_store_n(&sideband->page->data_tail, head, __ATOMIC_RELEASE);

	/*
	 * The kernel tells of a loss only with the next record that fits, which may be long after
	 * the samples that it affects. So a ring that got too full for one more record counts as a
	 * gap.
	 */
	if (__atomic_load_n(&sideband->page->data_head, __ATOMIC_ACQUIRE) - tail >
	    sideband->size - MAX_RECORD) {
		struct change gap = { .kind = CHANGE_GAP,
				      .time = whole_until,
				      .gap_end =
					      clock_ns(CLOCK_MONOTONIC) + handlers->clock_offset };

		handlers->change(handlers->context, &gap);
	}
}
