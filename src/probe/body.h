/* A function's code, and which of its bytes are proved to be instructions. */
#pragma once

#include "probe/opcode.h"
#include "symbol/image.h"

/* A binary that is to be probed. The image has let go of its file, so it is here too. */
struct binary {
	struct image *image;
	int fd;
};

enum byte_use {
	STARTS_INSTRUCTION = 1 << 0,
	INSIDE_INSTRUCTION = 1 << 1,
	IS_DATA = 1 << 2,
};

struct body {
	GElf_Ehdr file;
	u64 start, size;
	u8 *bytes;
	u8 *uses; /* an enum byte_use for each byte */
	bool has_indirect_jump, has_call;
};

/* Reads the function that `address` is in. Returns NULL, or why it cannot be trusted as code. */
const char *body_read(struct body *body, const struct binary *binary, u64 address);
void body_deinit(struct body *body);

#define AUTO_BODY __attribute__((cleanup(body_deinit)))

bool body_decode(const struct body *body, u64 offset, struct opcode *opcode);

/* Marks what runs from `offset` on. Decoding in a straight line would take data for code. */
void body_follow(struct body *body, u64 offset);

/*
 * Marks the rest too, if the function is instructions from end to end. Only a table leads to the
 * cases of a switch, and to the code that catches an exception.
 */
void body_follow_tables(struct body *body);

/* Gives the first marked instruction at or after `*offset`. Returns false if there is none. */
bool body_next(const struct body *body, u64 *offset, struct opcode *opcode);

#define body_for_each(body, offset, opcode) \
	for (u64 offset = 0; body_next(body, &offset, opcode); offset++)
