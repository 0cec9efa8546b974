#include "perfdata/perfdata.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "perfdata/records.h"

#define SPOOL_STEP (256 * KIB)
#define MAX_SECTION (256 * MIB)
#define FEATURE_BITS 256
/* Just under the most that malloc() will take from the heap. */
#define HUGE_HEAP_BYTES (31 * MIB)

/* The file format, whose parts are reached by their offsets. */
struct perf_file {
	struct recording *recording;
	int fd;
	u64 size, read_bytes;
	struct file_header header;
	struct buffer section;
	bool can_map, lacks_features;
};

/* The result is valid until the next call. It has failed if the section is not in the file. */
static struct bytes read_section(struct perf_file *file, struct file_section section)
{
	/* Sections do not overlap, so together they are no larger than the file. */
	if (section.size > MIN(MAX_SECTION, file->size - file->read_bytes) ||
	    !range_fits(section.offset, section.size, file->size))
		return bytes_of(NULL, 0);

	char *room = buffer_reserve(&file->section, section.size);

	file->read_bytes += section.size;
	if (pread(file->fd, room, section.size, (off_t)section.offset) != (ssize_t)section.size)
		return bytes_of(NULL, 0);
	return bytes_of(room, section.size);
}

static int read_events(struct perf_file *file)
{
	u64 entry_size = file->header.attr_size;
	struct bytes table = read_section(file, file->header.attrs);

	if (table.failed)
		return log_error(
			"%s is corrupt or cut short: its list of events is not in the file",
			file->recording->name);
	if (entry_size <= sizeof(struct file_section) || !bytes_left(&table) ||
	    bytes_left(&table) % entry_size)
		return recording_corrupt(file->recording,
					 "its list of events has impossible sizes");

	AUTO_FREE u8 *copy = xclone(table.next, bytes_left(&table));

	for (table = bytes_of(copy, bytes_left(&table)); bytes_remain(&table);) {
		struct file_section where;
		struct bytes attr = bytes_part(&table, entry_size - sizeof(where));

		bytes_copy(&table, &where, sizeof(where));

		struct bytes ids = read_section(file, where);

		if (ids.failed)
			return recording_corrupt(file->recording,
						 "an event's ids are not in the file");
		if (recording_add_event(file->recording, attr, ids))
			return -1;
	}
	return 0;
}

static bool has_feature(const struct file_header *header, u32 feature)
{
	return header->features[feature / 64] >> feature % 64 & 1;
}

/* They follow the records, so a file that is cut short loses them first. */
static int read_features(struct perf_file *file)
{
	struct file_section entry = { .offset = file->header.data.offset + file->header.data.size,
				      .size = sizeof(entry) };

	for (u32 feature = 0; feature < FEATURE_BITS; feature++) {
		struct file_section where;

		if (!has_feature(&file->header, feature))
			continue;

		struct bytes bytes = read_section(file, entry);

		entry.offset += entry.size;
		bytes_copy(&bytes, &where, sizeof(where));
		if (bytes.failed || !range_fits(where.offset, where.size, file->size)) {
			file->lacks_features = true;
		} else if (recording_uses_feature(feature)) {
			bytes = read_section(file, where);
			file->lacks_features |= bytes.failed;
			if (recording_add_feature(file->recording, feature, bytes))
				return -1;
		}
	}
	return 0;
}

static int read_header(struct perf_file *file, u64 header_size)
{
	const struct file_section where = { .offset = sizeof(struct header_start),
					    .size = sizeof(file->header) };
	struct bytes bytes = read_section(file, where);
	const char *name = file->recording->name;

	if (header_size != where.offset + where.size)
		return recording_corrupt(file->recording, "its header claims %lu bytes",
					 header_size);
	if (bytes.failed)
		return log_error("%s is cut short inside its header", name);
	bytes_copy(&bytes, &file->header, sizeof(file->header));
	if (has_feature(&file->header, FEATURE_DIR_FORMAT))
		return log_error(
			"%s is part of a directory from 'perf record --threads', which tgprof does not read: try 'perf inject -i DIRECTORY -o - | tgprof report'",
			name);
	if (file->header.data.offset < header_size ||
	    !range_fits(file->header.data.offset, file->header.data.size, INT64_MAX))
		return recording_corrupt(file->recording, "its header puts the records at byte %lu",
					 file->header.data.offset);
	return 0;
}

static int read_file(struct perf_file *file, u64 header_size, struct catalog *events,
		     struct sink *sink)
{
	struct recording *recording = file->recording;

	if (read_header(file, header_size) || read_events(file))
		return -1;

	/* perf writes the size last. */
	const struct file_section *data = &file->header.data;
	u64 end = data->size ? data->offset + data->size : file->size;
	struct record_source source = { .fd = file->fd,
					.offset = MIN(data->offset, file->size),
					.end = MIN(end, file->size),
					.can_map = file->can_map,
					.is_unfinished = !data->size };
	bool is_cut = end > file->size;

	if (!source.is_unfinished && !is_cut && read_features(file))
		return -1;
	if (records_read(&source, recording, events, sink))
		return -1;
	if (source.is_unfinished || is_cut)
		log_note(
			"%s %s: its whole records are used, but its event names and build ids are lost",
			recording->name, is_cut ? "is cut short" : "was not finished by perf");
	else if (source.was_cut)
		return recording_corrupt(recording, "its last record overruns the rest");
	else if (file->lacks_features)
		log_note("%s is cut short after its records: event names and build ids may be lost",
			 recording->name);
	return 0;
}

/* Names and build ids come last but are needed first, so a stream is copied to a nameless file. */
static int spool(struct input *input)
{
	const char *directory = getenv("TMPDIR") ?: "/var/tmp";
	AUTO_FREE char *path = xasprintf("%s/tgprof-XXXXXX", directory);
	AUTO_FREE char *bytes = xrealloc(NULL, SPOOL_STEP);
	AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
	bool can_write = fd >= 0 && !unlink(path);
	ssize_t got = 0;

	while (can_write && (got = input_read(input, bytes, SPOOL_STEP)) > 0) {
		for (ssize_t done = 0, wrote; can_write && done < got; done += wrote) {
			wrote = write(fd, bytes + done, got - done);
			can_write = wrote > 0;
		}
	}
	if (!can_write)
		return log_error(
			"cannot make a temporary copy of %s in %s: %s; TMPDIR chooses where",
			input->name, directory, strerror(errno));
	return got < 0 ? -1 : take_fd(&fd);
}

static int read_file_format(struct input *input, u64 header_size, struct recording *recording,
			    struct catalog *events, struct sink *sink)
{
	AUTO_CLOSE int copy = input->plain_fd < 0 ? spool(input) : -1;
	struct perf_file file = { .recording = recording, .fd = MAX(input->plain_fd, copy) };
	struct stat status;

	if (file.fd < 0)
		return -1;
	if (fstat(file.fd, &status))
		return log_error("cannot read %s: %s", input->name, strerror(errno));
	file.size = status.st_size;
	/*
	 * Most of a copied stack is never looked at, so mapping beats reading. But a file that
	 * another user can write to is read, so that it cannot change under the parser.
	 */
	file.can_map = (status.st_uid == geteuid() || status.st_uid == 0) &&
		       !(status.st_mode & (S_IWGRP | S_IWOTH));

	int result = read_file(&file, header_size, events, sink);

	free(file.section.data);
	return result;
}

static int read_pipe_format(struct input *input, struct recording *recording,
			    struct catalog *events, struct sink *sink)
{
	struct header_start start;
	struct record_source source = { .input = input, .offset = sizeof(start) };

	if (input_read(input, &start, sizeof(start)) < 0 ||
	    records_read(&source, recording, events, sink))
		return -1;
	if (source.was_cut || input->was_cut)
		log_note("%s is cut short: its whole records are used", input->name);
	return 0;
}

/*
 * Records, symbols and unwind tables soon fill some 20 MB. Faulting that in by small pages takes
 * nearly half the time of a short recording, so the start of the heap gets huge ones.
 */
static void use_huge_pages(void)
{
	static bool is_done;

	if (is_done)
		return;
	is_done = true;
	mallopt(M_MMAP_THRESHOLD, HUGE_HEAP_BYTES + MIB);
	mallopt(M_TRIM_THRESHOLD, 2 * HUGE_HEAP_BYTES);

	AUTO_FREE char *room = malloc(HUGE_HEAP_BYTES);

	if (room)
		madvise(room - (uintptr_t)room % getpagesize(), HUGE_HEAP_BYTES, MADV_HUGEPAGE);
}

int perfdata_read(struct input *input, struct catalog *events, struct sink *sink)
{
	struct recording recording = { .name = input->name };
	struct header_start start;
	struct stat status;

	if (input->head.length < sizeof(start))
		return log_error("%s is cut short inside its header", input->name);
	memcpy(&start, input->head.data, sizeof(start));
	use_huge_pages();
	if (!fstat(input->fd, &status) && S_ISREG(status.st_mode))
		recording.ended_by = status.st_mtim.tv_sec * NS_PER_SEC + status.st_mtim.tv_nsec;

	int result = start.size == sizeof(start) ?
			     read_pipe_format(input, &recording, events, sink) :
			     read_file_format(input, start.size, &recording, events, sink);

	if (!result)
		recording_report_omissions(&recording);
	recording_deinit(&recording);
	return result;
}
