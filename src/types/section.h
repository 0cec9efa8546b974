/*
 * A debug section of which only the parts that are asked for are read. They are copied, so the
 * file's owner cannot change them under the parser, and they never move.
 */
#pragma once

#include "symbol/bytes.h"
#include "symbol/elf.h"

/* Zeroed, it is empty. */
struct section {
	u64 size; /* once inflated */
	u8 *memory;
	bool *has_block;
	int fd;
	u64 file_offset, file_size;
	struct inflater *inflater; /* NULL unless it is compressed */
	size_t *bytes_held;
};

/* `fd` must stay open. Whatever memory the section comes to use is added to `*bytes_held`. */
void section_init(struct section *section, Elf *elf, int fd, const char *name, size_t *bytes_held);
void section_deinit(struct section *section);

/* Gives fewer bytes at the section's end, and none if they cannot be read. */
struct bytes section_read(struct section *section, u64 offset, u64 length);

/* Returns NULL if there is no whole string. */
const char *section_string(struct section *section, u64 offset);
