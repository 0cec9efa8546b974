#include "symbol/patch.h"

#include <linux/rseq.h>

#include "symbol/opcode.h"

#define MAX_FUNCTION_BYTES (64 * MIB)
/* An exclusive load and its store may be no further apart, by the architecture. */
#define MAX_EXCLUSIVE_BYTES 128

enum byte_use {
	STARTS_INSTRUCTION = 1 << 0,
	INSIDE_INSTRUCTION = 1 << 1,
	IS_DATA = 1 << 2,
};

struct function {
	GElf_Ehdr file;
	u64 start, size;
	u8 *bytes;
	u8 *uses; /* an enum byte_use for each byte */
	bool has_indirect_jump;
};

static bool decode_at(const struct function *function, u64 offset, struct opcode *opcode)
{
	return offset < function->size &&
	       opcode_decode(&function->file, function->bytes + offset, function->size - offset,
			     function->start + offset, opcode);
}

static void mark(struct function *function, u64 offset, u64 size, enum byte_use use)
{
	for (u64 at = offset; at < function->size && at - offset < size; at++)
		function->uses[at] |= use;
}

/* A call into the function's own body skips data, and its return address points at that. */
static bool calls_over_data(const struct function *function, u64 next, const struct opcode *opcode)
{
	u64 target = opcode->target - function->start;

	return opcode->is_call && target > next && target < function->size;
}

/* Marks what runs from `entry` on. Decoding in a straight line would take data for code. */
static void follow_flow(struct function *function, u64 entry)
{
	ARRAY(u64) pending = {};
	struct opcode opcode;

	array_push(&pending, entry);
	while (pending.count) {
		u64 at = pending.items[--pending.count];

		if (!decode_at(function, at, &opcode) || function->uses[at] & STARTS_INSTRUCTION)
			continue;
		mark(function, at, 1, STARTS_INSTRUCTION);
		mark(function, at + 1, opcode.length - 1, INSIDE_INSTRUCTION);
		mark(function, opcode.data - function->start, opcode.data_size, IS_DATA);
		function->has_indirect_jump |= opcode.is_indirect_jump;
		if (opcode.target)
			array_push(&pending, opcode.target - function->start);
		if (opcode.falls_through && !calls_over_data(function, at + opcode.length, &opcode))
			array_push(&pending, at + opcode.length);
	}
	free(pending.items);
}

/* Whether it is instructions from end to end, and never points into what they do not reach. */
static bool is_all_code(const struct function *function)
{
	struct opcode opcode;

	for (u64 at = 0; at < function->size; at += opcode.length) {
		if (!decode_at(function, at, &opcode) || function->uses[at] & INSIDE_INSTRUCTION)
			return false;

		u64 data = opcode.data - function->start;

		if (data < function->size && !(function->uses[data] & STARTS_INSTRUCTION))
			return false;
	}
	return true;
}

/* Only a table leads to the cases of a switch. They are what is left, apart from padding. */
static void follow_cases(struct function *function)
{
	struct opcode opcode;

	for (u64 at = 0; decode_at(function, at, &opcode); at += opcode.length) {
		if (!function->uses[at] && !opcode.is_padding)
			follow_flow(function, at);
	}
}

static bool is_in_exclusive_sequence(const struct function *function, u64 offset)
{
	struct opcode opcode;

	for (u64 at = offset; at-- && offset - at <= MAX_EXCLUSIVE_BYTES;) {
		if (!(function->uses[at] & STARTS_INSTRUCTION) || !decode_at(function, at, &opcode))
			continue;
		if (opcode.begins_exclusive || opcode.ends_exclusive)
			return opcode.begins_exclusive;
	}
	return false;
}

static const char *judge_instruction(struct function *function, u64 offset, struct opcode *opcode)
{
	follow_flow(function, 0);
	if (!function->uses[offset] && function->has_indirect_jump && is_all_code(function))
		follow_cases(function);
	if (function->uses[offset] & INSIDE_INSTRUCTION)
		return "it is inside an instruction";
	if (function->uses[offset] != STARTS_INSTRUCTION || !decode_at(function, offset, opcode))
		return "it may be padding or data, as no path from the function's start runs it";
	if (!opcode->harm && is_in_exclusive_sequence(function, offset))
		return "a trap between an exclusive load and its store makes the program loop for ever";
	return opcode->harm;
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

static const char *find_bounds(struct image *image, u64 address, struct function *function)
{
	const struct span *symbol = spans_find(&image->functions, address);
	u64 offset;

	if (image_variable(image, address, &offset) || is_in_data_section(image->elf, address))
		return "it is data";
	if (symbol && elf_span_is_untyped(symbol))
		return "its symbol is not marked as a function, so it may be data";
	if (image_function_bounds(image, address, &function->start, &function->size))
		return NULL;
	if (!spans_find_start(&image->functions, address))
		return "it is in no known function, so it may not start an instruction";
	/* Of a function with no size, only the first instruction is known. */
	function->start = address;
	function->size = LONGEST_INSTRUCTION;
	return NULL;
}

const char *patch_objection(struct image *image, int fd, u64 address)
{
	const GElf_Phdr *segment = image_segment_at(image, address);
	struct function function = {};
	struct opcode opcode;

	if (!gelf_getehdr(image->elf, &function.file) || !opcode_knows_machine(&function.file))
		return "the file is for another kind of CPU";
	if (!segment || !(segment->p_flags & PF_X))
		return "it is not code";

	const char *objection = find_bounds(image, address, &function);
	u64 in_segment = function.start - segment->p_vaddr;

	if (objection)
		return objection;
	if (in_segment >= segment->p_filesz || address - segment->p_vaddr >= segment->p_filesz)
		return "its code is not in the file";
	function.size = MIN(function.size, segment->p_filesz - in_segment);
	if (function.size > MAX_FUNCTION_BYTES)
		return "its function is too large to check";

	AUTO_FREE u8 *bytes = function.bytes = xcalloc(function.size, 1);
	AUTO_FREE u8 *uses UNUSED = function.uses = xcalloc(function.size, 1);

	if (pread(fd, bytes, function.size, (off_t)(segment->p_offset + in_segment)) !=
	    (ssize_t)function.size)
		return "its code is not in the file";
	return judge_instruction(&function, address - function.start, &opcode) ?:
		       judge_surroundings(fd, address, &opcode);
}
