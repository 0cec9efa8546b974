#include "probe/body.h"

#define MAX_FUNCTION_BYTES (64 * MIB)

bool body_decode(const struct body *body, u64 offset, struct opcode *opcode)
{
	return offset < body->size &&
	       opcode_decode(&body->file, body->bytes + offset, body->size - offset,
			     body->start + offset, opcode);
}

static void mark(struct body *body, u64 offset, u64 size, enum byte_use use)
{
	for (u64 at = offset; at < body->size && at - offset < size; at++)
		body->uses[at] |= use;
}

/* A call into the function's own body skips data, and its return address points at that. */
static bool calls_over_data(const struct body *body, u64 next, const struct opcode *opcode)
{
	u64 target = opcode->target - body->start;

	return opcode->is_call && target > next && target < body->size;
}

void body_follow(struct body *body, u64 offset)
{
	ARRAY(u64) pending = {};
	struct opcode opcode;

	array_push(&pending, offset);
	while (pending.count) {
		u64 at = pending.items[--pending.count];

		if (!body_decode(body, at, &opcode) || body->uses[at] & STARTS_INSTRUCTION)
			continue;
		mark(body, at, 1, STARTS_INSTRUCTION);
		mark(body, at + 1, opcode.length - 1, INSIDE_INSTRUCTION);
		mark(body, opcode.data - body->start, opcode.data_size, IS_DATA);
		body->has_indirect_jump |= opcode.is_indirect_jump;
		body->has_call |= opcode.is_call;
		if (opcode.target)
			array_push(&pending, opcode.target - body->start);
		if (opcode.falls_through && !calls_over_data(body, at + opcode.length, &opcode))
			array_push(&pending, at + opcode.length);
	}
	free(pending.items);
}

/* Whether it is instructions from end to end, and never points into what they do not reach. */
static bool is_all_code(const struct body *body)
{
	struct opcode opcode;

	for (u64 at = 0; at < body->size; at += opcode.length) {
		if (!body_decode(body, at, &opcode) || body->uses[at] & INSIDE_INSTRUCTION)
			return false;

		u64 data = opcode.data - body->start;

		if (data < body->size && !(body->uses[data] & STARTS_INSTRUCTION))
			return false;
	}
	return true;
}

void body_follow_tables(struct body *body)
{
	struct opcode opcode;

	if (!is_all_code(body))
		return;
	for (u64 at = 0; body_decode(body, at, &opcode); at += opcode.length) {
		if (!body->uses[at] && !opcode.is_padding)
			body_follow(body, at);
	}
}

bool body_next(const struct body *body, u64 *offset, struct opcode *opcode)
{
	for (; *offset < body->size; ++*offset) {
		if (body->uses[*offset] & STARTS_INSTRUCTION && body_decode(body, *offset, opcode))
			return true;
	}
	return false;
}

/* Old linkers put constants into the executable segment. A file with no sections cannot tell. */
static bool is_in_data_section(Elf *elf, u64 address)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_ALLOC &&
		    header.sh_type != SHT_NOBITS && address - header.sh_addr < header.sh_size)
			return !(header.sh_flags & SHF_EXECINSTR);
	}
	return false;
}

static const char *find_bounds(struct image *image, u64 address, struct body *body)
{
	const struct span *symbol = spans_find(&image->functions, address);
	u64 offset;

	if (image_variable(image, address, &offset) || is_in_data_section(image->elf, address))
		return "it is data";
	if (symbol && elf_span_is_untyped(symbol))
		return "its symbol is not marked as a function, so it may be data";
	if (image_function_bounds(image, address, &body->start, &body->size))
		return NULL;
	if (!spans_find_start(&image->functions, address))
		return "it is in no known function, so it may not start an instruction";
	/* Of a function with no size, only the first instruction is known. */
	body->start = address;
	body->size = LONGEST_INSTRUCTION;
	return NULL;
}

const char *body_read(struct body *body, const struct binary *binary, u64 address)
{
	const GElf_Phdr *segment = image_segment_at(binary->image, address);

	*body = (struct body){};
	if (!gelf_getehdr(binary->image->elf, &body->file) || !opcode_knows_machine(&body->file))
		return "the file is for another kind of CPU";
	if (!segment || !(segment->p_flags & PF_X))
		return "it is not code";

	const char *objection = find_bounds(binary->image, address, body);
	u64 in_segment = body->start - segment->p_vaddr;

	if (objection)
		return objection;
	if (in_segment >= segment->p_filesz || address - segment->p_vaddr >= segment->p_filesz)
		return "its code is not in the file";
	body->size = MIN(body->size, segment->p_filesz - in_segment);
	if (body->size > MAX_FUNCTION_BYTES)
		return "its function is too large to check";
	body->bytes = xcalloc(body->size, 1);
	body->uses = xcalloc(body->size, 1);
	if (pread(binary->fd, body->bytes, body->size, (off_t)(segment->p_offset + in_segment)) !=
	    (ssize_t)body->size)
		return "its code is not in the file";
	return NULL;
}

void body_deinit(struct body *body)
{
	free(body->bytes);
	free(body->uses);
}
