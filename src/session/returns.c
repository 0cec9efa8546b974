#include "session/returns.h"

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

static const struct binary *binary_of(struct returns *returns, const struct run *run,
				      const struct reported_mapping *mapping)
{
	struct known_binary added = { .inode = mapping->inode };
	struct stat status;

	array_for_each(known, &returns->binaries) {
		if (known->inode == mapping->inode && streq(known->path, mapping->path))
			return known->is_usable ? &known->binary : NULL;
	}
	added.path = xstrdup(mapping->path);
	added.is_usable = !binary_open(&added.binary, mapping->path, &run->target) &&
			  !fstat(added.binary.fd, &status) && status.st_ino == mapping->inode;
	array_push(&returns->binaries, added);
	return binary_of(returns, run, mapping);
}

static bool is_probed(const struct event *event, const struct binary *binary,
		      const struct probe_site *wanted)
{
	struct stat own, other;

	if (stat(event->probe_file, &own) || fstat(binary->fd, &other) ||
	    own.st_ino != other.st_ino)
		return false;
	array_for_each(site, &event->sites) {
		if (site->offset == wanted->offset && site->function == wanted->function)
			return true;
	}
	return false;
}

static void plant(struct returns *returns, struct run *run, const struct record *record,
		  const struct reported_mapping *mapping)
{
	const struct binary *binary = binary_of(returns, run, mapping);
	const struct probe_site site = { .offset = record->ip - mapping->start + mapping->offset,
					 .function = record->period,
					 .role = PROBE_RETURN_SITE };
	const GElf_Phdr *segment = binary ? image_code_at_offset(binary->image, site.offset) : NULL;

	/* The address came from the target's stack, so it may be anything. */
	if (!segment || is_probed(&run->events.events.items[record->event], binary, &site) ||
	    !callers_is_return_site(binary, site.offset - segment->p_offset + segment->p_vaddr) ||
	    debugger_of_thread(record->tid))
		return;

	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", binary->fd);

	uprobes_add_site(run->target.uprobes.data, record->event, path, &site, record->pid);
	returns->planted++;
}

void returns_follow(struct returns *returns, struct run *run, const struct record *record)
{
	if (returns->planted == MAX_LEARNED_SITES || capture_has_stopped(&run->capture))
		return;

	AUTO_FREE char *maps = fs_read("/proc/%u/maps", record->tid);
	struct reported_mapping mapping = {};

	for (char *rest = maps; rest;) {
		if (procfs_parse_mapping(strsep(&rest, "\n"), &mapping) && mapping.executable &&
		    mapping.inode && record->ip - mapping.start < mapping.end - mapping.start)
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
