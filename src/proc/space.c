#include "proc/space.h"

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
	array_for_each(mapping, &space->mappings)
		file_put(mapping->file);
	free(space->mappings.items);
	free(space);
}

static struct space *make_private(struct space **shared)
{
	struct space *old = *shared;

	if (old && old->references == 1)
		return old;
	*shared = xcalloc(1, sizeof(**shared));
	(*shared)->references = 1;
	for (size_t i = 0; old && i < old->mappings.count; i++) {
		file_ref(old->mappings.items[i].file);
		array_push(&(*shared)->mappings, old->mappings.items[i]);
	}
	space_put(old);
	return *shared;
}

size_t space_search(const struct space *space, u64 address)
{
	size_t low = 0, high = space ? space->mappings.count : 0;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (space->mappings.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct mapping *space_find(const struct space *space, u64 address)
{
	size_t index = space_search(space, address);

	if (!space || index == space->mappings.count ||
	    space->mappings.items[index].start > address)
		return NULL;
	return &space->mappings.items[index];
}

static struct mapping slice(const struct mapping *whole, u64 start, u64 end)
{
	struct mapping part = *whole;

	part.offset += start - whole->start;
	part.start = start;
	part.end = end;
	file_ref(part.file);
	return part;
}

/* Puts `replacement`, or nothing, in the place of [start, end). */
static void replace(struct space *space, u64 start, u64 end, const struct mapping *replacement)
{
	size_t first = space_search(space, start), last = first, count = 0;
	struct mapping pieces[3], *items;

	array_reserve(&space->mappings, space->mappings.count + 2);
	items = space->mappings.items;
	while (last < space->mappings.count && items[last].start < end)
		last++;
	if (first < last && items[first].start < start)
		pieces[count++] = slice(&items[first], items[first].start, start);
	if (replacement)
		pieces[count++] = *replacement;
	if (first < last && items[last - 1].end > end)
		pieces[count++] = slice(&items[last - 1], end, items[last - 1].end);
	for (size_t i = first; i < last; i++)
		file_put(items[i].file);
	if (first + count != last)
		memmove(items + first + count, items + last,
			(space->mappings.count - last) * sizeof(*items));
	memcpy(items + first, pieces, count * sizeof(*items));
	space->mappings.count += count - (last - first);
}

void space_insert(struct space **space, const struct mapping *mapping)
{
	replace(make_private(space), mapping->start, mapping->end, mapping);
}

void space_remove(struct space **space, u64 start, u64 end)
{
	replace(make_private(space), start, end, NULL);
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
