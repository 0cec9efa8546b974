#include "probe/patch.h"

#include <linux/rseq.h>

/* An exclusive load and its store may be no further apart, by the architecture. */
#define MAX_EXCLUSIVE_BYTES 128

static bool is_in_exclusive_sequence(const struct body *body, u64 offset)
{
	struct opcode opcode;

	for (u64 at = offset; at-- && offset - at <= MAX_EXCLUSIVE_BYTES;) {
		if (!(body->uses[at] & STARTS_INSTRUCTION) || !body_decode(body, at, &opcode))
			continue;
		if (opcode.begins_exclusive || opcode.ends_exclusive)
			return opcode.begins_exclusive;
	}
	return false;
}

const char *patch_objection_in(const struct body *body, u64 offset, struct opcode *opcode)
{
	if (body->uses[offset] & INSIDE_INSTRUCTION)
		return "it is inside an instruction";
	if (body->uses[offset] != STARTS_INSTRUCTION || !body_decode(body, offset, opcode))
		return "it may be padding or data, as no path from the function's start runs it";
	if (!opcode->harm && is_in_exclusive_sequence(body, offset))
		return "a trap between an exclusive load and its store makes the program loop for ever";
	return opcode->harm;
}

static bool has_text_relocations(Elf *elf)
{
	GElf_Shdr header;
	Elf_Data *dynamic = elf_section_data(elf, ".dynamic", &header);
	GElf_Dyn entry;

	for (int i = 0; dynamic && gelf_getdyn(dynamic, i, &entry); i++) {
		if (entry.d_tag == DT_TEXTREL ||
		    (entry.d_tag == DT_FLAGS && entry.d_un.d_val & DF_TEXTREL))
			return true;
	}
	return false;
}

static bool is_in_restartable_sequence(Elf *elf, u64 address)
{
	GElf_Shdr header;
	const Elf_Data *data = elf_section_data(elf, "__rseq_cs", &header);
	struct rseq_cs sequence;

	for (size_t at = 0; data && range_fits(at, sizeof(sequence), data->d_size);
	     at += sizeof(sequence)) {
		memcpy(&sequence, (const u8 *)data->d_buf + at, sizeof(sequence));
		if (address - sequence.start_ip < sequence.post_commit_offset)
			return true;
	}
	return false;
}

/* The image has let go of its file, and never read these sections. */
static const char *judge_surroundings(int fd, u64 address, const struct opcode *opcode)
{
	Elf *elf = elf_open(fd);
	const char *objection = NULL;

	if (is_in_restartable_sequence(elf, address))
		objection = "a trap would break the restartable sequence that it is in";
	/* The kernel runs the file's copy of the instruction. A short one holds no address. */
	else if (opcode->length > sizeof(u32) && has_text_relocations(elf))
		objection = "the loader rewrites this file's code, which the probe would undo";
	elf_end(elf);
	return objection;
}

const char *patch_objection(const struct binary *binary, u64 address)
{
	AUTO_BODY struct body body;
	const char *objection = body_read(&body, binary, address);
	struct opcode opcode;

	if (objection)
		return objection;
	body_follow(&body, 0);
	if (!body.uses[address - body.start] && body.has_indirect_jump)
		body_follow_tables(&body);
	return patch_objection_in(&body, address - body.start, &opcode) ?:
		       judge_surroundings(binary->fd, address, &opcode);
}
