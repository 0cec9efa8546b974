#include "symbol/debugfile.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <zlib.h>

#include "base/buffer.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MAX_MINI_BYTES (256 * MIB)

/* What marks a file as belonging to the binary: its build id, or failing that its checksum. */
struct identity {
	const char *build_id;
	u32 crc;
};

static bool has_crc(int fd, off_t size, u32 expected)
{
	u8 chunk[64 * KIB];
	uLong crc = 0;
	ssize_t got;

	for (off_t at = 0; at < size && (u64)size <= MAX_SECTION_BYTES &&
			   (got = pread(fd, chunk, sizeof(chunk), at)) > 0;
	     at += got)
		crc = crc32(crc, chunk, got);
	return crc == expected;
}

static struct debug_file try_path(const struct debug_search *search, const char *path,
				  const struct identity *identity)
{
	struct debug_file file = { .fd = -1 };

	for (size_t i = 0; i < ARRAY_SIZE(search->roots) && !file.elf; i++) {
		file.fd = open_located(root_locate(search->roots[i], path, 0, &file.status));
		file.elf = elf_open(file.fd);

		AUTO_FREE char *build_id = file.elf ? elf_build_id(file.elf) : NULL;

		if (!file.elf ||
		    !(identity->build_id ? build_id && streq(build_id, identity->build_id) :
					   has_crc(file.fd, file.status.st_size, identity->crc)))
			debugfile_close(&file);
	}
	return file;
}

static struct debug_file try_build_id(const struct debug_search *search,
				      const struct identity *identity)
{
	if (!identity->build_id)
		return (struct debug_file){ .fd = -1 };

	AUTO_FREE char *path = xasprintf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug",
					 identity->build_id, identity->build_id + 2);

	return try_path(search, path, identity);
}

static struct debug_file try_server(const struct debug_search *search, const char *build_id)
{
	struct debug_file file = { .fd = downloads_open(search->downloads, DOWNLOAD_DEBUG_FILE,
							build_id, search->path, search->awaited) };

	file.elf = elf_open(file.fd);
	if (!file.elf || fstat(file.fd, &file.status))
		debugfile_close(&file);
	return file;
}

struct debug_file debugfile_find(Elf *binary, const char *build_id,
				 const struct debug_search *search)
{
	static const char *const places[][2] = { { "", "" },
						 { "", ".debug/" },
						 { DEBUG_DIRECTORY, "" } };
	struct identity identity = { .build_id = build_id };
	struct debug_file file = try_build_id(search, &identity);
	const char *link = dwelf_elf_gnu_debuglink(binary, &identity.crc),
		   *name = basename(search->path);

	for (size_t i = 0; link && !strchr(link, '/') && !file.elf && i < ARRAY_SIZE(places); i++) {
		AUTO_FREE char *path =
			xasprintf("%s%.*s%s%s", places[i][0], (int)(name - search->path),
				  search->path, places[i][1], link);

		/* A debug file often has its binary's own name. */
		if (!streq(path, search->path))
			file = try_path(search, path, &identity);
	}
	return file.elf ? file : try_server(search, build_id);
}

struct debug_file debugfile_find_shared(Elf *debug, const struct debug_search *search)
{
	GElf_Shdr header;
	const Elf_Data *link = elf_section_data(debug, ".gnu_debugaltlink", &header);
	size_t path_length = link ? strnlen(link->d_buf, link->d_size) : 0;

	if (!link || path_length + 2 >= link->d_size)
		return (struct debug_file){ .fd = -1 };

	AUTO_FREE char *build_id = elf_format_build_id((const u8 *)link->d_buf + path_length + 1,
						       link->d_size - path_length - 1);
	const struct identity identity = { .build_id = build_id };
	struct debug_file file = try_build_id(search, &identity);

	if (!file.elf && build_id)
		file = try_path(search, link->d_buf, &identity);
	return file.elf ? file : try_server(search, build_id);
}

struct debug_file debugfile_unpack_mini(Elf *binary)
{
	GElf_Shdr header;
	const Elf_Data *packed = elf_section_data(binary, ".gnu_debugdata", &header);
	lzma_stream stream = LZMA_STREAM_INIT;
	struct buffer unpacked = {};

	if (!packed || lzma_stream_decoder(&stream, MAX_MINI_BYTES, 0) != LZMA_OK)
		return (struct debug_file){ .fd = -1 };
	stream.next_in = packed->d_buf;
	stream.avail_in = packed->d_size;

	lzma_ret state = LZMA_OK;

	while (state == LZMA_OK && unpacked.length < MAX_MINI_BYTES) {
		stream.next_out = (u8 *)buffer_reserve(&unpacked, 64 * KIB);
		stream.avail_out = 64 * KIB;
		state = lzma_code(&stream, LZMA_FINISH);
		unpacked.length = stream.total_out;
	}
	lzma_end(&stream);

	struct debug_file file = { .fd = -1, .memory = unpacked.data };

	if (state == LZMA_STREAM_END)
		file.elf = elf_memory(unpacked.data, unpacked.length);
	return file;
}

void debugfile_release_fd(struct debug_file *file)
{
	elf_release_fd(file->elf);
	close_fd(&file->fd);
}

void debugfile_close(struct debug_file *file)
{
	elf_end(file->elf);
	close_fd(&file->fd);
	free(file->memory);
	*file = (struct debug_file){ .fd = -1 };
}
