#include "symbol/jit.h"

#include <fcntl.h>
#include <search.h>

#include "base/log.h"
#include "base/table.h"

#define TAIL_BYTES 256
/* Process start times and file times come from different clocks. */
#define CLOCK_TOLERANCE_NS (2 * NS_PER_SEC)

struct jit_entry {
	u64 start, end;
	struct site *site; /* made on first use */
	char name[];
};

static int compare_entries(const void *left, const void *right)
{
	const struct jit_entry *a = left, *b = right;

	return a->end <= b->start ? -1 : a->start >= b->end;
}

static void destroy_entry(void *pointer)
{
	struct jit_entry *entry = pointer;

	site_destroy(entry->site);
	free(entry);
}

struct jit_map *jit_map_create(struct host *host, u32 pid, u32 tid)
{
	struct jit_map *map = xcalloc(1, sizeof(*map));

	host->find_perf_map(host, pid, tid, &map->location);
	return map;
}

void jit_map_destroy(void *pointer)
{
	struct jit_map *map = pointer;

	tdestroy(map->entries, destroy_entry);
	root_put(map->location.root);
	free(map->location.path);
	free(map);
}

static void add_line(struct jit_map *map, const char *line)
{
	char *next;
	u64 start = strtoull(line, &next, 16), size = *next == ' ' ? strtoull(next, &next, 16) : 0;

	if (!size || start + size < start || *next != ' ')
		return;

	const char *name = next + strspn(next, " ");
	size_t length = strlen(name) - has_suffix(name, "\r");

	if (!length)
		return;

	struct jit_entry *entry = xcalloc(1, sizeof(*entry) + length + 1), **found;

	entry->start = start;
	entry->end = start + size;
	memcpy(entry->name, name, length);
	/* Code whose memory was reused is dead, even the part of it that is not covered. */
	while ((found = tsearch(entry, &map->entries, compare_entries)) && *found != entry) {
		struct jit_entry *dead = *found;

		tdelete(dead, &map->entries, compare_entries);
		destroy_entry(dead);
	}
}

static u64 hash_tail(int fd, off_t end)
{
	char tail[TAIL_BYTES];
	ssize_t got = pread(fd, tail, MIN(end, TAIL_BYTES), end - MIN(end, TAIL_BYTES));

	return hash_bytes(tail, MAX(got, 0), 0);
}

/* An unfinished last line is left for the next time. */
void jit_map_read(struct jit_map *map, int fd, off_t size)
{
	char chunk[4 * MAX_JIT_LINE];
	bool in_long_line = false;
	ssize_t got;

	for (off_t at = map->offset;
	     at < size && (got = pread(fd, chunk, sizeof(chunk), at)) > 0;) {
		char *line = chunk, *end;

		for (; (end = memchr(line, '\n', chunk + got - line));
		     line = end + 1, in_long_line = false) {
			*end = '\0';
			if (!in_long_line && end - line <= (long)MAX_JIT_LINE)
				add_line(map, line);
		}
		if (line == chunk && got < (ssize_t)sizeof(chunk))
			break;
		in_long_line |= line == chunk;
		at += in_long_line ? got : line - chunk;
		/* Even in the middle of a long line, so that it is not read again and again. */
		map->offset = at;
	}
}

/*
 * /tmp is shared, so take only a file of the process's own, and none left by an earlier holder of
 * its pid.
 */
static bool is_its_own(const struct jit_map *map, const struct stat *status)
{
	return (status->st_uid == map->location.owner || status->st_uid == 0) &&
	       status->st_nlink == 1 &&
	       status->st_mtime * NS_PER_SEC + CLOCK_TOLERANCE_NS >= map->location.not_before;
}

void jit_map_refresh(struct jit_map *map)
{
	struct stat status;
	AUTO_CLOSE int located =
		root_locate(map->location.root, map->location.path, O_NOFOLLOW, &status);

	if (located < 0 || !is_its_own(map, &status))
		return;

	AUTO_CLOSE int fd = open_located(take_fd(&located));
	bool too_large = (u64)status.st_size > MAX_JIT_MAP_BYTES;

	map->was_found = true;
	/* Old entries may name addresses that have been reused since, so they go too. */
	if (too_large || (map->offset && hash_tail(fd, map->offset) != map->tail_hash)) {
		tdestroy(map->entries, destroy_entry);
		map->entries = NULL;
		map->offset = 0;
	}
	if (too_large) {
		log_note("%s is larger than the limit of %zu MB, so its JIT code goes unnamed",
			 map->location.path, MAX_JIT_MAP_BYTES / MIB);
		root_put(map->location.root);
		map->location.root = NULL;
		return;
	}
	jit_map_read(map, fd, status.st_size);
	map->tail_hash = hash_tail(fd, map->offset);
}

struct site *jit_map_find(const struct jit_map *map, u64 address)
{
	struct jit_entry **found =
		tfind(&(struct jit_entry){ address, address + 1 }, &map->entries, compare_entries);

	if (!found)
		return NULL;
	if (!(*found)->site) {
		(*found)->site = xcalloc(1, sizeof(struct site));
		(*found)->site->place =
			(struct place){ .sym = (*found)->name, .dso = "[jit]", .kind = PLACE_JIT };
	}
	return (*found)->site;
}
