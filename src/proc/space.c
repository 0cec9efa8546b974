#include "proc/space.h"

#include <errno.h>

#include "base/fs.h"
#include "model/sample.h"

struct space *space_share(struct space *space)
{
	if (space)
		space->references++;
	return space;
}

void space_put(struct space *space)
{
	if (!space || --space->references)
		return;
	space_for_each(mapping, space)
		file_put(mapping->file);
	ranges_deinit(&space->mappings);
	free(space);
}

struct mapping *space_at_or_above(const struct space *space, u64 address)
{
	return space ? ranges_first_ending_after(&space->mappings, address) : NULL;
}

struct mapping *space_below(const struct space *space, u64 address)
{
	return space ? ranges_last_ending_by(&space->mappings, address) : NULL;
}

struct mapping *space_find(struct space *space, u64 address)
{
	if (!space)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(space->recent); i++) {
		struct mapping *recent = space->recent[i];

		if (recent && recent->start <= address && address < recent->end)
			return recent;
	}

	struct mapping *mapping = space_at_or_above(space, address);

	if (!mapping || mapping->start > address)
		return NULL;
	space->recent[mapping->executable] = mapping;
	return mapping;
}

struct mapping mapping_slice(const struct mapping *whole, u64 start, u64 end)
{
	struct mapping part = *whole;

	part.start = MAX(start, whole->start);
	part.end = MIN(end, whole->end);
	part.offset += part.start - whole->start;
	file_ref(part.file);
	return part;
}

static u64 code_bytes_of(const struct mapping *mapping)
{
	if (!mapping->executable || is_kernel_address(mapping->start))
		return 0;
	return mapping->end - mapping->start;
}

/* Takes over the reference to the file. */
static void add(struct space *space, struct mapping mapping)
{
	if (mapping.start >= mapping.end) {
		file_put(mapping.file);
		return;
	}
	if (!ranges_insert(&space->mappings, &mapping))
		fs_exit_if_exhausted(ENOMEM);
	space->code_bytes += code_bytes_of(&mapping);
}

/* Call it before any change. */
static struct space *make_private(struct space **shared)
{
	struct space *old = *shared;

	if (old && old->references == 1) {
		memset(old->recent, 0, sizeof(old->recent));
		return old;
	}

	struct space *copy = xcalloc(1, sizeof(*copy));

	copy->references = 1;
	copy->mappings.item_size = sizeof(struct mapping);
	space_for_each(mapping, old)
		add(copy, mapping_slice(mapping, 0, UINT64_MAX));
	space_put(old);
	*shared = copy;
	return copy;
}

void space_remove(struct space **shared, u64 start, u64 end)
{
	const struct mapping *found;

	while (start < end && (found = space_at_or_above(*shared, start)) && found->start < end) {
		const struct mapping old = *found;
		struct space *space = make_private(shared);

		ranges_remove(&space->mappings, old.start);
		space->code_bytes -= code_bytes_of(&old);
		add(space, mapping_slice(&old, 0, start));
		add(space, mapping_slice(&old, end, UINT64_MAX));
		file_put(old.file);
	}
}

void space_insert(struct space **space, const struct mapping *mapping)
{
	space_remove(space, mapping->start, mapping->end);
	add(make_private(space), *mapping);
}

static enum mapping_kind classify(const struct reported_mapping *report)
{
	const char *path = report->path;

	if (!path[0] || streq(path, "//anon") || after_prefix(path, "[anon") ||
	    after_prefix(path, "/anon_hugepage") || after_prefix(path, "/dev/zero") ||
	    after_prefix(path, "/SYSV"))
		return report->shared ? MAPPING_SHARED : MAPPING_ANONYMOUS;
	if (report->inode || (path[0] == '/' && path[1] != '/'))
		return MAPPING_FILE;
	if (streq(path, "[heap]"))
		return MAPPING_HEAP;
	if (streq(path, "[stack]"))
		return MAPPING_STACK;
	if (after_prefix(path, "[vvar"))
		return MAPPING_VVAR;
	return streq(path, "[vdso]") ? MAPPING_VDSO : MAPPING_KERNEL_MADE;
}

struct mapping mapping_from_report(struct files *files, const struct reported_mapping *report,
				   u32 tid)
{
	struct mapping mapping = { .start = report->start,
				   .end = report->end,
				   .kind = classify(report),
				   .executable = report->executable,
				   .is_guard = !report->accessible };

	if (mapping.kind == MAPPING_FILE) {
		mapping.file = file_get(files, report, tid);
		mapping.offset = report->offset;
	}
	return mapping;
}
