#include "types/section.h"

#include <sys/mman.h>
#include <zlib.h>
#include <zstd.h>

#define BLOCK_BYTES (4 * KIB)
#define MAX_STRING_BYTES (64 * KIB)
#define COMPRESSED_BY_ZSTD 2
/* A stream can only be inflated from its start, so zlib's state is saved at such distances. */
#define SPAN_BYTES (512 * KIB)
#define CHECKPOINT_BYTES (40 * KIB)

struct inflater {
	ZSTD_DStream *zstd; /* if NULL, zlib's is in use */
	z_stream zlib;
	ARRAY(z_stream *) checkpoints; /* at the start of each span that has been reached */
	u64 consumed, produced;
	bool is_broken;
	u8 input[32 * KIB], discarded[32 * KIB];
	size_t input_next, input_end;
};

static bool read_compression_header(struct section *section)
{
	Elf64_Chdr header;

	if (section->file_size < sizeof(header) ||
	    pread(section->fd, &header, sizeof(header), (off_t)section->file_offset) !=
		    sizeof(header))
		return false;
	section->file_offset += sizeof(header);
	section->file_size -= sizeof(header);
	section->size = header.ch_size;
	section->inflater = xcalloc(1, sizeof(*section->inflater));
	if (header.ch_type == COMPRESSED_BY_ZSTD)
		return (section->inflater->zstd = ZSTD_createDStream());
	return header.ch_type == ELFCOMPRESS_ZLIB && inflateInit(&section->inflater->zlib) == Z_OK;
}

void section_init(struct section *section, Elf *elf, int fd, const char *name, size_t *bytes_held)
{
	GElf_Shdr header;

	*section = (struct section){};
	if (!elf_find_section(elf, name, &header) || gelf_getclass(elf) != ELFCLASS64)
		return;
	*section = (struct section){ .size = header.sh_size,
				     .fd = fd,
				     .file_offset = header.sh_offset,
				     .file_size = header.sh_size,
				     .bytes_held = bytes_held };

	bool is_sane = (!(header.sh_flags & SHF_COMPRESSED) || read_compression_header(section)) &&
		       section->size <= MAX_SECTION_BYTES;
	void *memory = is_sane ? mmap(NULL, section->size, PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) :
				 MAP_FAILED;

	if (memory == MAP_FAILED) {
		section_deinit(section);
		return;
	}
	madvise(memory, section->size, MADV_NOHUGEPAGE);
	section->memory = memory;
	section->has_block = xcalloc(section->size / BLOCK_BYTES + 1, sizeof(bool));
}

void section_deinit(struct section *section)
{
	struct inflater *inflater = section->inflater;

	if (inflater) {
		array_for_each(checkpoint, &inflater->checkpoints) {
			inflateEnd(*checkpoint);
			free(*checkpoint);
		}
		free(inflater->checkpoints.items);
		inflateEnd(&inflater->zlib);
		ZSTD_freeDStream(inflater->zstd);
		free(inflater);
	}
	if (section->memory)
		munmap(section->memory, section->size);
	free(section->has_block);
	*section = (struct section){};
}

static void mark_present(struct section *section, u64 start, u64 end)
{
	for (u64 block = start / BLOCK_BYTES; block * BLOCK_BYTES < end; block++) {
		*section->bytes_held += section->has_block[block] ? 0 : BLOCK_BYTES;
		section->has_block[block] = true;
	}
}

/* Returns how many bytes it made. With neither input nor output, the stream is broken. */
static size_t inflate_some(struct section *section, u8 *output, size_t room)
{
	struct inflater *inflater = section->inflater;

	if (inflater->input_next == inflater->input_end) {
		ssize_t got =
			pread(section->fd, inflater->input,
			      MIN(sizeof(inflater->input), section->file_size - inflater->consumed),
			      (off_t)(section->file_offset + inflater->consumed));

		inflater->input_next = 0;
		inflater->input_end = MAX(got, 0);
	}

	ZSTD_inBuffer in = { .src = inflater->input + inflater->input_next,
			     .size = inflater->input_end - inflater->input_next };
	ZSTD_outBuffer out = { .dst = output, .size = room };

	if (inflater->zstd) {
		inflater->is_broken =
			ZSTD_isError(ZSTD_decompressStream(inflater->zstd, &out, &in));
	} else {
		inflater->zlib.next_in = inflater->input + inflater->input_next;
		inflater->zlib.avail_in = in.size;
		inflater->zlib.next_out = output;
		inflater->zlib.avail_out = room;
		inflate(&inflater->zlib, Z_NO_FLUSH);
		in.pos = in.size - inflater->zlib.avail_in;
		out.pos = room - inflater->zlib.avail_out;
	}
	inflater->is_broken |= !in.pos && !out.pos;
	inflater->input_next += in.pos;
	inflater->consumed += in.pos;
	return out.pos;
}

static void save_checkpoint(struct section *section)
{
	struct inflater *inflater = section->inflater;
	z_stream *copy = xcalloc(1, sizeof(*copy));

	inflater->is_broken |= inflateCopy(copy, &inflater->zlib) != Z_OK;
	array_push(&inflater->checkpoints, copy);
	*section->bytes_held += CHECKPOINT_BYTES;
}

static void restore_checkpoint(struct inflater *inflater, size_t span)
{
	inflateEnd(&inflater->zlib);
	inflater->is_broken |=
		inflateCopy(&inflater->zlib, inflater->checkpoints.items[span]) != Z_OK;
	inflater->consumed = inflater->zlib.total_in;
	inflater->produced = span * SPAN_BYTES;
	inflater->input_next = inflater->input_end = 0;
}

/* Blocks that are present are never written again, as the file may have changed since. */
static bool inflate_up_to(struct section *section, u64 keep_from, u64 end)
{
	struct inflater *inflater = section->inflater;

	while (inflater->produced < end && !inflater->is_broken) {
		u64 at = inflater->produced, stop = MIN(end, at - at % SPAN_BYTES + SPAN_BYTES);
		bool keeps = at >= keep_from && !section->has_block[at / BLOCK_BYTES];

		if (!inflater->zstd && at == inflater->checkpoints.count * SPAN_BYTES)
			save_checkpoint(section);
		if (at < keep_from)
			stop = MIN(MIN(stop, keep_from), at + sizeof(inflater->discarded));
		else
			stop = MIN(stop, at - at % BLOCK_BYTES + BLOCK_BYTES);
		inflater->produced += inflate_some(
			section, keeps ? section->memory + at : inflater->discarded, stop - at);
		if (keeps && inflater->produced == stop)
			mark_present(section, at, stop);
	}
	return !inflater->is_broken;
}

/* A span that is needed a second time is kept whole, so nothing is inflated more than twice. */
static bool inflate_range(struct section *section, u64 start, u64 end)
{
	struct inflater *inflater = section->inflater;
	size_t span = start / SPAN_BYTES, reached = inflater->checkpoints.count;

	/* zstd's state cannot be saved, so all that it makes is kept. */
	if (inflater->zstd)
		return inflate_up_to(section, 0, end);
	if (span + 1 < reached || start < inflater->produced) {
		restore_checkpoint(inflater, span);
		return inflate_up_to(section, span * SPAN_BYTES,
				     MIN(roundup(end, SPAN_BYTES), section->size));
	}
	if (reached && inflater->produced < (reached - 1) * SPAN_BYTES)
		restore_checkpoint(inflater, reached - 1);
	return inflate_up_to(section, start, end);
}

static bool fill(struct section *section, u64 start, u64 end)
{
	if (section->inflater)
		return inflate_range(section, start, end);
	if (pread(section->fd, section->memory + start, end - start,
		  (off_t)(section->file_offset + start)) != (ssize_t)(end - start))
		return false;
	mark_present(section, start, end);
	return true;
}

struct bytes section_read(struct section *section, u64 offset, u64 length)
{
	if (offset >= section->size)
		return (struct bytes){ .failed = true };

	u64 end = offset + MIN(length, section->size - offset);

	for (u64 at = offset - offset % BLOCK_BYTES; at < end; at += BLOCK_BYTES) {
		u64 gap_end = at;

		while (gap_end < end && !section->has_block[gap_end / BLOCK_BYTES])
			gap_end += BLOCK_BYTES;
		if (gap_end > at && !fill(section, at, MIN(gap_end, section->size)))
			return (struct bytes){ .failed = true };
	}
	return (struct bytes){ .next = section->memory + offset, .end = section->memory + end };
}

const char *section_string(struct section *section, u64 offset)
{
	for (u64 length = 64; length <= MAX_STRING_BYTES; length *= 4) {
		struct bytes text = section_read(section, offset, length);

		if (!text.failed && memchr(text.next, 0, text.end - text.next))
			return (const char *)text.next;
	}
	return NULL;
}
