#include "symbol/images.h"

#include <errno.h>

/* Stripped and full copies differ, with and without a debug file; more than these are fakes. */
#define MAX_CANDIDATES 8

static bool has_same_headers(Elf *known, Elf *other)
{
	GElf_Ehdr file, other_file;
	GElf_Phdr segment, other_segment;

	if (!gelf_getehdr(known, &file) || !gelf_getehdr(other, &other_file) ||
	    memcmp(&file, &other_file, sizeof(file)) != 0)
		return false;
	for (int i = 0; i < file.e_phnum; i++) {
		if (!gelf_getphdr(known, i, &segment) || !gelf_getphdr(other, i, &other_segment) ||
		    memcmp(&segment, &other_segment, sizeof(segment)) != 0)
			return false;
	}
	return true;
}

static bool file_holds(int fd, u64 offset, const Elf_Data *data)
{
	u8 chunk[64 * KIB];

	for (size_t at = 0; at < data->d_size; at += sizeof(chunk)) {
		size_t size = MIN(sizeof(chunk), data->d_size - at);

		if (pread(fd, chunk, size, (off_t)(offset + at)) != (ssize_t)size ||
		    memcmp(chunk, (const u8 *)data->d_buf + at, size) != 0)
			return false;
	}
	return true;
}

/* `known` has let go of its file, so the sections that it has data for are those that it read. */
static bool has_same_bytes(Elf *known, Elf *other, int other_fd)
{
	if (!known || !other)
		return known == other;
	if (!has_same_headers(known, other))
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(known, section));) {
		const Elf_Data *data = elf_rawdata(section, NULL);
		GElf_Shdr header, other_header;

		if (!gelf_getshdr(section, &header) ||
		    !gelf_getshdr(elf_getscn(other, elf_ndxscn(section)), &other_header) ||
		    memcmp(&header, &other_header, sizeof(header)) != 0)
			return false;
		if (data && data->d_buf && !file_holds(other_fd, header.sh_offset, data))
			return false;
	}
	return true;
}

static u64 key_of(const struct image *image)
{
	return hash_bytes(image->build_id, strlen(image->build_id), 0);
}

static struct image *find_same(const struct images *images, const struct image *opened, int fd)
{
	struct image *known = table_get(&images->by_build_id, key_of(opened));

	for (int i = 0; known && i < MAX_CANDIDATES; i++, known = known->next) {
		/* A copy that was cut short has the same headers, and no bytes to compare. */
		if (known->file_size != opened->file_size ||
		    known->debug.status.st_size != opened->debug.status.st_size)
			continue;
		if (has_same_bytes(known->elf, opened->elf, fd) &&
		    has_same_bytes(known->debug.elf, opened->debug.elf, opened->debug.fd))
			return known;
	}
	return NULL;
}

/* Whether nothing has been written to the file, or cut from it, since `before`. */
static bool is_unchanged(int fd, const struct stat *before)
{
	struct stat now;

	return fd < 0 || (!fstat(fd, &now) && now.st_size == before->st_size &&
			  !memcmp(&now.st_ctim, &before->st_ctim, sizeof(now.st_ctim)));
}

/*
 * Returns whether the image may be shared. It may not if part of a file could not be read, which
 * would take names from every copy; nor if its unwind table is in no section, and so not compared.
 */
static bool parse(struct image *image, int fd, const struct stat *status)
{
	image_parse(image);

	bool is_sound = errno != ENOMEM && is_unchanged(fd, status) &&
			is_unchanged(image->debug.fd, &image->debug.status);

	image_release_files(image);
	return is_sound && image->build_id &&
	       (!image->eh_frame.data || elf_has_section(image->elf, ".eh_frame"));
}

static size_t size_of(const struct image *image)
{
	size_t spans = image->functions.all.capacity + image->stubs.all.capacity;

	/* The unwind table's index takes about half as much as the table. */
	return sizeof(*image) + spans * sizeof(struct span) + elf_bytes_read(image->elf) +
	       elf_bytes_read(image->debug.elf) + elf_bytes_read(image->mini.elf) +
	       (image->eh_frame.data ? image->eh_frame.data->d_size / 2 : 0);
}

struct image *images_get(struct images *images, int fd, const struct debug_search *search)
{
	struct stat status = {};

	if (fd >= 0)
		fstat(fd, &status);

	struct image *image = image_open(fd, search);

	image->file_size = status.st_size;

	struct image *known = image->build_id ? find_same(images, image, fd) : NULL;

	if (known) {
		image_destroy(image);
		known->references++;
		return known;
	}
	if (parse(image, fd, &status))
		image->next = table_put(&images->by_build_id, key_of(image), image);
	image->references = 1;
	image->size = size_of(image);
	images->size += image->size;
	return image;
}

static void unlist(struct images *images, const struct image *image)
{
	struct image *first = table_remove(&images->by_build_id, key_of(image));

	for (struct image **link = &first; *link; link = &(*link)->next) {
		if (*link == image) {
			*link = image->next;
			break;
		}
	}
	if (first)
		table_put(&images->by_build_id, key_of(image), first);
}

void images_put(struct images *images, struct image *image)
{
	if (--image->references)
		return;
	if (image->build_id)
		unlist(images, image);
	images->size -= image->size;
	image_destroy(image);
}

void images_deinit(struct images *images)
{
	table_clear(&images->by_build_id, NULL);
}
