#include "probe/callers.h"

#include "probe/patch.h"

#define MAX_RETURN_SITES 64
#define CHUNK_BYTES (256 * KIB)

bool callers_is_return_site(const struct binary *binary, u64 address)
{
	AUTO_BODY struct body body;
	struct opcode opcode;

	if (body_read(&body, binary, address))
		return false;
	body_follow(&body, 0);
	if (body.has_indirect_jump)
		body_follow_tables(&body);
	body_for_each(&body, offset, &opcode)
	{
		if (opcode.is_call && body.start + offset + opcode.length == address)
			return !patch_objection(binary, address);
	}
	return false;
}

static void search_segment(struct addresses *sites, const struct binary *binary,
			   const GElf_Phdr *segment, u64 function)
{
	AUTO_FREE u8 *bytes = xcalloc(CHUNK_BYTES + LONGEST_INSTRUCTION, 1);

	for (u64 done = 0; done < segment->p_filesz; done += CHUNK_BYTES) {
		ssize_t got =
			pread(binary->fd, bytes,
			      MIN(CHUNK_BYTES + LONGEST_INSTRUCTION, segment->p_filesz - done),
			      (off_t)(segment->p_offset + done));
		u64 base = segment->p_vaddr + done;

		if (got <= 0)
			return;
		for (size_t at = 0; at < MIN((size_t)got, CHUNK_BYTES); at++) {
			u32 length = opcode_calls(bytes + at, got - at, base + at, function);

			if (length && sites->all.count <= MAX_RETURN_SITES &&
			    callers_is_return_site(binary, base + at + length))
				array_push(&sites->all, base + at + length);
		}
	}
}

struct addresses callers_find_return_sites(const struct binary *binary, u64 function)
{
	struct addresses sites = {};

	array_for_each(segment, &binary->image->segments) {
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
			search_segment(&sites, binary, segment, function);
	}
	if (sites.all.count > MAX_RETURN_SITES)
		sites.all.count = 0;
	return sites;
}
