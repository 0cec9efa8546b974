#include "perfdata/changes.h"

#include <sys/mman.h>

#include "symbol/builds.h"
#include "symbol/elf.h"

/* What an MMAP2 record has between the offset and the path. Returns the build id, to be freed. */
static char *take_identity(struct reported_mapping *mapping, u16 misc, struct bytes *body)
{
	char *build_id = NULL;

	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		u8 size = (u8)bytes_u32(body);
		const u8 *id = bytes_skip(body, BUILD_ID_BYTES);

		build_id = id ? elf_format_build_id(id, MIN(size, BUILD_ID_BYTES)) : NULL;
	} else {
		u32 major = bytes_u32(body), minor = bytes_u32(body);

		mapping->inode = bytes_u64(body);
		mapping->device = machine_device(major, minor, (u32)bytes_u64(body));
	}

	u32 protection = bytes_u32(body), flags = bytes_u32(body);

	mapping->accessible = protection != PROT_NONE || mapping->executable;
	mapping->shared = flags & MAP_SHARED;
	return build_id;
}

static void apply_mmap(struct machine *machine, struct raw_sink *sink,
		       const struct perf_event_header *record, struct bytes *body)
{
	u16 mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct change change = { .kind = CHANGE_MAP, .time = machine->time };
	struct reported_mapping *mapping = &change.mapping;
	AUTO_FREE char *build_id = NULL;

	change.pid = bytes_u32(body);
	change.tid = bytes_u32(body);
	mapping->start = bytes_u64(body);
	mapping->end = mapping->start + bytes_u64(body);
	mapping->offset = bytes_u64(body);
	mapping->accessible = true;
	mapping->executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
	if (record->type == PERF_RECORD_MMAP2)
		build_id = take_identity(mapping, record->misc, body);
	mapping->build_id = build_id;
	mapping->path = bytes_text(body);
	if (has_suffix(mapping->path, " (deleted)"))
		mapping->device = DELETED_DEVICE;
	if (body->failed || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER)
		return;
	if (mode == PERF_RECORD_MISC_KERNEL) {
		recorded_kernel_map(&machine->kernel, mapping);
		change.kind = CHANGE_KERNEL_CODE;
	} else {
		threads_get(&machine->threads, change.pid, change.tid);
	}
	sink->change(sink, &change);
}

static void apply_comm(struct machine *machine, struct raw_sink *sink, u16 misc, struct bytes *body)
{
	u32 pid = bytes_u32(body), tid = bytes_u32(body);
	struct thread *thread = threads_rename(&machine->threads, pid, tid, bytes_text(body));

	if (!(misc & PERF_RECORD_MISC_COMM_EXEC))
		return;
	thread->started_at = machine->time;
	sink->change(sink,
		     &(struct change){
			     .kind = CHANGE_EXEC, .time = machine->time, .pid = pid, .tid = tid });
}

static void apply_task(struct machine *machine, struct raw_sink *sink, u32 type, struct bytes *body,
		       bool is_made_up)
{
	u32 pid = bytes_u32(body), parent = bytes_u32(body);
	u32 tid = bytes_u32(body), parent_tid = bytes_u32(body);

	if (type == PERF_RECORD_EXIT) {
		threads_exit(&machine->threads, tid, machine->time);
		return;
	}
	threads_fork(&machine->threads, pid, tid, parent_tid, is_made_up ? 0 : machine->time);
	/* A process that was already running no longer has its parent's mappings. */
	if (pid != parent && pid == tid && !is_made_up)
		sink->change(sink, &(struct change){ .kind = CHANGE_FORK,
						     .time = machine->time,
						     .pid = pid,
						     .tid = tid,
						     .parent = parent });
}

static void apply_kernel_symbol(struct machine *machine, struct raw_sink *sink, struct bytes *body)
{
	u64 start = bytes_u64(body), end = start + bytes_u32(body);
	u32 flags = bytes_u32(body) >> 16; /* they follow the type */
	const char *name = bytes_text(body);

	recorded_kernel_set_symbol(&machine->kernel, start, end,
				   flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? NULL : name);
	sink->change(sink, &(struct change){ .kind = CHANGE_KERNEL_CODE, .time = machine->time });
}

static void apply_cgroup(struct machine *machine, struct bytes *body)
{
	u64 id = bytes_u64(body);

	free(table_put(&machine->cgroup_paths, id, xstrdup(bytes_text(body))));
}

bool changes_apply(struct machine *machine, struct raw_sink *sink,
		   const struct perf_event_header *record, bool is_made_up)
{
	struct bytes body = record_body(record);

	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		apply_mmap(machine, sink, record, &body);
		break;
	case PERF_RECORD_COMM:
		apply_comm(machine, sink, record->misc, &body);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		apply_task(machine, sink, record->type, &body,
			   is_made_up || record->misc & PERF_RECORD_MISC_FORK_EXEC);
		break;
	case PERF_RECORD_KSYMBOL:
		apply_kernel_symbol(machine, sink, &body);
		break;
	case PERF_RECORD_CGROUP:
		apply_cgroup(machine, &body);
		break;
	default:
		break;
	}
	return !body.failed;
}
