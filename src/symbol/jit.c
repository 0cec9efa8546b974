#include "symbol/jit.h"

#include <fcntl.h>

#include "base/log.h"
#include "proc/ranges.h"

#define TAIL_BYTES 256
/* Process start times and file times come from different clocks. */
#define CLOCK_TOLERANCE_NS (2 * NS_PER_SEC)
/* Lines have no times, and this is how often the map is read when nothing holds us up. */
#define REPLACEMENT_TOLERANCE_NS (100 * NS_PER_MS)
#define MALLOC_OVERHEAD 16
/* Blocks of entries are often half empty. */
#define ENTRY_BYTES (2 * sizeof(struct jit_entry))

struct jit_function {
	struct site *site; /* made on first use */
	bool is_stale;	   /* the file was rewritten, and has not listed it again */
	char name[];
};

struct jit_entry {
	u64 start, end;
	struct jit_function *function; /* NULL where the code is dead */
	u64 certain_from;	       /* earlier samples may be in the code that it replaced */
};

struct jit_map {
	struct jit_maps *maps;
	struct perf_map_location location;
	struct ranges entries;
	size_t used;
	bool was_found, is_given_up;
	u64 read_at;
	off_t offset;
	u64 tail_hash; /* of the bytes before `offset`, to notice a rewritten file */
};

#define for_each_entry(entry, map)                                                           \
	for (struct jit_entry *entry = ranges_first_ending_after(&(map)->entries, 0); entry; \
	     entry = ranges_first_ending_after(&(map)->entries, entry->end))

void jit_maps_deinit(struct jit_maps *maps)
{
	table_clear(&maps->all, NULL);
}

struct jit_map *jit_map_create(struct jit_maps *maps, u32 pid, u32 tid)
{
	struct jit_map *map = xcalloc(1, sizeof(*map));

	map->maps = maps;
	map->entries.item_size = sizeof(struct jit_entry);
	maps->host->find_perf_map(maps->host, pid, tid, &map->location);
	table_put(&maps->all, (u64)map, map);
	return map;
}

static void charge(struct jit_map *map, size_t bytes)
{
	map->used += bytes;
	map->maps->used += bytes;
}

static void refund(struct jit_map *map, size_t bytes)
{
	map->used -= bytes;
	map->maps->used -= bytes;
}

static size_t function_size(size_t name_length)
{
	return sizeof(struct jit_function) + name_length + 1;
}

static void drop_function(struct jit_map *map, struct jit_entry *entry)
{
	if (!entry->function)
		return;
	refund(map, function_size(strlen(entry->function->name)) + MALLOC_OVERHEAD);
	site_destroy(entry->function->site);
	free(entry->function);
	entry->function = NULL;
}

/* Old entries may name addresses that are reused later, so none is kept. */
static void give_up(struct jit_map *map)
{
	for_each_entry(entry, map)
		drop_function(map, entry);
	ranges_deinit(&map->entries);
	refund(map, map->used);
	map->is_given_up = true;
}

void jit_map_destroy(void *pointer)
{
	struct jit_map *map = pointer;

	give_up(map);
	table_remove(&map->maps->all, (u64)map);
	root_put(map->location.root);
	free(map->location.path);
	free(map);
}

static void give_up_largest(struct jit_maps *maps, struct jit_map *largest)
{
	table_for_each(slot, &maps->all) {
		struct jit_map *map = slot->value;

		if (map->used > largest->used)
			largest = map;
	}
	give_up(largest);
	maps->given_up++;
	log_note(
		"perf maps need more than the limit of %zu MB of memory, so the JIT code in the largest, %s, goes unnamed",
		maps->budget / MIB, largest->location.path);
}

static bool insert(struct jit_map *map, const struct jit_entry *entry)
{
	if (entry->start >= entry->end)
		return true;
	charge(map, ENTRY_BYTES);
	return ranges_insert(&map->entries, entry);
}

/*
 * Code whose memory was reused is dead, even the part of it that is not covered. Returns false if
 * memory ran out.
 */
static bool make_room(struct jit_map *map, struct jit_entry *added, u64 written_by)
{
	const struct jit_entry *found;

	while ((found = ranges_first_ending_after(&map->entries, added->start)) &&
	       found->start < added->end) {
		struct jit_entry old = *found;
		u64 certain_from = old.certain_from;

		if (!old.function || !streq(old.function->name, added->function->name))
			certain_from = written_by - MIN(written_by, REPLACEMENT_TOLERANCE_NS);
		added->certain_from = MAX(added->certain_from, certain_from);
		drop_function(map, &old);
		ranges_remove(&map->entries, old.start);
		refund(map, ENTRY_BYTES);
		if (!insert(map, &(struct jit_entry){ .start = old.start, .end = added->start }) ||
		    !insert(map, &(struct jit_entry){ .start = added->end, .end = old.end }))
			return false;
	}
	return true;
}

/* Returns false if memory ran out, which must cost the run no more than these names. */
static bool add_line(struct jit_map *map, const char *line, u64 written_by)
{
	char *next;
	u64 start = strtoull(line, &next, 16), size = *next == ' ' ? strtoull(next, &next, 16) : 0;

	if (!size || start + size < start || *next != ' ')
		return true;

	const char *name = next + strspn(next, " ");
	size_t length = strlen(name) - has_suffix(name, "\r");

	if (!length)
		return true;

	struct jit_entry entry = { .start = start,
				   .end = start + size,
				   .function = calloc(1, function_size(length)) };

	if (!entry.function)
		return false;
	memcpy(entry.function->name, name, length);
	entry.function->name[length] = '\0';
	charge(map, function_size(length) + MALLOC_OVERHEAD);
	if (make_room(map, &entry, written_by) && insert(map, &entry))
		return true;
	drop_function(map, &entry);
	return false;
}

static void take_line(struct jit_map *map, const char *line, u64 written_by)
{
	if (!add_line(map, line, written_by)) {
		give_up(map);
		log_note("memory ran out while reading %s, so its JIT code goes unnamed",
			 map->location.path);
	} else if (map->maps->used > map->maps->budget) {
		give_up_largest(map->maps, map);
	}
}

/* An unfinished last line is left for the next time. */
void jit_map_read(struct jit_map *map, int fd, off_t size, u64 written_by)
{
	char chunk[4 * MAX_JIT_LINE];
	bool in_long_line = false;

	while (map->offset < size && !map->is_given_up) {
		ssize_t got = pread(fd, chunk, MIN((off_t)sizeof(chunk), size - map->offset),
				    map->offset);
		char *line = chunk, *end;

		if (got <= 0)
			return;
		while (!map->is_given_up && (end = memchr(line, '\n', chunk + got - line))) {
			*end = '\0';
			if (!in_long_line && end - line <= (long)MAX_JIT_LINE)
				take_line(map, line, written_by);
			in_long_line = false;
			line = end + 1;
		}
		if (line == chunk && got < (ssize_t)sizeof(chunk))
			return;
		/* Move on even within a long line, so that it is not read again and again. */
		in_long_line = line == chunk;
		map->offset += in_long_line ? got : line - chunk;
	}
}

/* The old entries stay while it is read, as they show which code has been replaced. */
static void read_rewritten(struct jit_map *map, int fd, off_t size, u64 written_by)
{
	for_each_entry(entry, map) {
		if (entry->function)
			entry->function->is_stale = true;
	}
	map->offset = 0;
	jit_map_read(map, fd, size, written_by);
	for_each_entry(entry, map) {
		if (entry->function && entry->function->is_stale)
			drop_function(map, entry);
	}
}

static u64 hash_tail(int fd, off_t end)
{
	char tail[TAIL_BYTES];
	ssize_t got = pread(fd, tail, MIN(end, TAIL_BYTES), end - MIN(end, TAIL_BYTES));

	return hash_bytes(tail, MAX(got, 0), 0);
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

static void read_file(struct jit_map *map, int fd, const struct stat *status)
{
	struct host *host = map->maps->host;
	s64 modified = (s64)(status->st_mtim.tv_sec * NS_PER_SEC + status->st_mtim.tv_nsec -
			     host->wall_offset(host));
	u64 written_by = MIN((u64)MAX(modified, 0), map->read_at);

	map->was_found = true;
	if ((u64)status->st_size > MAX_JIT_MAP_BYTES) {
		give_up(map);
		log_note("%s is larger than the limit of %zu MB, so its JIT code goes unnamed",
			 map->location.path, MAX_JIT_MAP_BYTES / MIB);
		return;
	}
	if (map->offset && hash_tail(fd, map->offset) != map->tail_hash)
		read_rewritten(map, fd, status->st_size, written_by);
	else
		jit_map_read(map, fd, status->st_size, written_by);
	map->tail_hash = hash_tail(fd, map->offset);
}

void jit_map_refresh(struct jit_map *map, u64 time)
{
	struct host *host = map->maps->host;
	struct stat status;

	/* Where files stay as they are, one reading is enough. */
	if (time <= map->read_at || map->is_given_up || (map->read_at && !host->files_can_vanish))
		return;

	u64 now = host->now(host);
	AUTO_CLOSE int located =
		root_locate(map->location.root, map->location.path, O_NOFOLLOW, &status);

	map->read_at = MAX(now, time);
	if (located < 0 || !is_its_own(map, &status))
		return;

	AUTO_CLOSE int fd = open_located(take_fd(&located));

	read_file(map, fd, &status);
}

bool jit_map_was_found(const struct jit_map *map)
{
	return map->was_found;
}

struct site *jit_map_find(struct jit_map *map, u64 address, u64 time)
{
	const struct jit_entry *entry = ranges_first_ending_after(&map->entries, address);

	if (!entry || entry->start > address || !entry->function)
		return NULL;
	if (time < entry->certain_from) {
		map->maps->uncertain_frames++;
		return NULL;
	}

	struct jit_function *function = entry->function;

	if (!function->site) {
		function->site = xcalloc(1, sizeof(struct site));
		function->site->place =
			(struct place){ .sym = function->name, .dso = "[jit]", .kind = PLACE_JIT };
	}
	return function->site;
}
