#include "probe/callers.h"

#include "probe/patch.h"

#define MAX_RETURN_SITES 64
#define CHUNK_BYTES (256 * KIB)

/* The bytes may be the middle of another instruction, which the site's own check then shows. */
static bool follows_call(const struct binary *binary, u64 call, u64 site)
{
	return !patch_objection(binary, call) && !patch_objection(binary, site);
}

static void search_segment(struct addresses *sites, const struct binary *binary,
			   const GElf_Phdr *segment, u64 function)
{
	AUTO_FREE u8 *bytes = xcalloc(CHUNK_BYTES + LONGEST_INSTRUCTION, 1);

	for (u64 done = 0; done < segment->p_filesz; done += CHUNK_BYTES) {
		ssize_t got = pread(binary->fd, bytes,
				    MIN(CHUNK_BYTES + LONGEST_INSTRUCTION, segment->p_filesz - done),
				    (off_t)(segment->p_offset + done));
		u64 base = segment->p_vaddr + done;

		if (got <= 0)
			return;
		for (size_t at = 0; at < MIN((size_t)got, CHUNK_BYTES); at++) {
			u32 length = opcode_calls(bytes + at, got - at, base + at, function);

			if (length && sites->all.count <= MAX_RETURN_SITES &&
			    follows_call(binary, base + at, base + at + length))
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
