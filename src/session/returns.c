#include "session/returns.h"

#include "base/claim.h"
#include "base/fs.h"
#include "capture/uprobe.h"
#include "probe/callers.h"
#include "proc/debugger.h"
#include "session/binaries.h"

struct known_binary {
	u64 inode;
	char *path;
	struct binary binary;
	bool is_usable;
};

static const struct binary *binary_of(struct returns *returns, u32 tid,
				      const struct reported_mapping *mapping)
{
	struct known_binary added = { .inode = mapping->inode };
	struct stat status;

	array_for_each(known, &returns->binaries) {
		if (known->inode == mapping->inode && streq(known->path, mapping->path))
			return known->is_usable ? &known->binary : NULL;
	}
	added.path = xstrdup(mapping->path);
	added.is_usable = binary_try_open(&added.binary, mapping->path, tid) &&
			  !fstat(added.binary.fd, &status) && status.st_ino == mapping->inode;
	array_push(&returns->binaries, added);
	return binary_of(returns, tid, mapping);
}

static bool is_probed(const struct event *event, const struct probe_site *wanted)
{
	array_for_each(site, &event->sites) {
		if (site->offset == wanted->offset && site->function == wanted->function)
			return is_same_regular_file(site->fd, wanted->fd);
	}
	return false;
}

static void plant(struct returns *returns, struct run *run, const struct record *record,
		  const struct reported_mapping *mapping)
{
	const struct binary *binary = binary_of(returns, record->tid, mapping);
	const struct probe_site site = { .fd = binary ? binary->fd : -1,
					 .offset = record->ip - mapping->start + mapping->offset,
					 .function = record->period,
					 .role = PROBE_RETURN_SITE };
	const GElf_Phdr *segment = binary ? image_code_at_offset(binary->image, site.offset) : NULL;

	/* The address came from the target's stack, so it may be anything. */
	if (!segment || is_probed(&run->events.events.items[record->event], &site) ||
	    !callers_is_return_site(binary, site.offset - segment->p_offset + segment->p_vaddr) ||
	    debugger_of_thread(record->tid))
		return;
	uprobes_add_site(run->target.uprobes.data, record->event, &site, record->pid);
	returns->planted++;
}

void returns_follow(struct returns *returns, struct run *run, const struct record *record)
{
	if (returns->planted == MAX_LEARNED_SITES || capture_has_stopped(&run->capture))
		return;

	AUTO_FREE char *maps = fs_read("/proc/%u/maps", record->tid);
	struct reported_mapping mapping = {};

	for (char *rest = maps; procfs_next_code_file(&rest, &mapping);) {
		if (record->ip - mapping.start < mapping.end - mapping.start)
			plant(returns, run, record, &mapping);
	}
}

void returns_deinit(struct returns *returns)
{
	array_for_each(known, &returns->binaries) {
		image_destroy(known->binary.image);
		close_fd(&known->binary.fd);
		free(known->path);
	}
	free(returns->binaries.items);
}
