#include "probe/exits.h"

#include "probe/callers.h"
#include "probe/frame.h"
#include "probe/patch.h"

/* Past this many functions that tail calls lead to, the rest count as unknown code. */
#define MAX_FOLLOWED 32

struct finder {
	const struct binary *binary;
	u64 start;
	struct probe_points *points;
	ARRAY(u64) entries; /* the start, and every address outside a body that it jumps to */
};

static void add_point(struct probe_points *points, u64 address, enum probe_role role)
{
	array_for_each(point, &points->all) {
		if (point->address == address)
			return;
	}
	array_push(&points->all, (struct probe_point){ .address = address, .role = role });
}

static void add_entry(struct finder *finder, u64 address)
{
	array_for_each(entry, &finder->entries) {
		if (*entry == address)
			return;
	}
	if (spans_find(&finder->binary->image->stubs, address) ||
	    finder->entries.count > MAX_FOLLOWED)
		finder->points->is_incomplete = true;
	else
		array_push(&finder->entries, address);
}

static void take_instruction(struct finder *finder, const struct body *body, u64 offset,
			     struct opcode *opcode)
{
	bool is_own = body->start == finder->start, is_jump = opcode->target && !opcode->is_call;
	u64 address = body->start + offset;

	if (opcode->is_return || (is_own && is_jump && opcode->target == finder->start)) {
		if (patch_objection_in(body, offset, opcode))
			finder->points->is_incomplete = true;
		else if (is_jump)
			add_point(finder->points, address, PROBE_RESTART);
		else
			add_point(finder->points, address,
				  is_own ? PROBE_OWN_RETURN : PROBE_SHARED_RETURN);
	}
	/* A piece that was moved out of the function jumps back into it. */
	if (is_jump && opcode->target - body->start >= body->size)
		add_entry(finder, opcode->target);
	if (opcode->is_indirect_jump && frame_may_be_gone(finder->binary, address))
		finder->points->is_incomplete = true;
	/* Hand-written code may run on into the next function. A call at the end never returns. */
	if (offset + opcode->length == body->size && opcode->falls_through && !opcode->is_call &&
	    !opcode->is_padding)
		add_entry(finder, address + opcode->length);
}

static void follow_entry(struct finder *finder, u64 entry)
{
	AUTO_BODY struct body body;
	struct opcode opcode;

	if (body_read(&body, finder->binary, entry)) {
		finder->points->is_incomplete = true;
		return;
	}
	body_follow(&body, entry - body.start);
	if (body.has_indirect_jump || body.has_call)
		body_follow_tables(&body);
	body_for_each(&body, offset, &opcode) take_instruction(finder, &body, offset, &opcode);
}

/* Wherever a call goes, it comes back to its caller. */
static void add_return_sites(struct probe_points *points, const struct binary *binary, u64 start)
{
	struct addresses sites = callers_find_return_sites(binary, start);

	array_for_each(site, &sites.all)
		add_point(points, *site, PROBE_RETURN_SITE);
	free(sites.all.items);
}

static bool has_point_in(const struct probe_points *points, u64 start, u64 end)
{
	array_for_each(point, &points->all) {
		if (point->role == PROBE_RESTART ||
		    (point->address >= start && point->address <= end))
			return true;
	}
	return false;
}

/*
 * The kernel emulates a push or a jump, and steps through other instructions at several times the
 * cost. So go past those that change nothing but the flags, if a cheap one follows.
 */
static u64 cheapest_start(const struct binary *binary, u64 start)
{
	AUTO_BODY struct body body;
	struct opcode opcode;
	u64 cheap = 0;

	if (body_read(&body, binary, start) || body.start != start)
		return start;
	body_follow(&body, 0);
	while (body_decode(&body, cheap, &opcode) && opcode.only_sets_flags)
		cheap += opcode.length;
	if (cheap >= body.size || patch_objection_in(&body, cheap, &opcode) || !opcode.is_emulated)
		return start;
	body_for_each(&body, offset, &opcode)
	{
		if (opcode.target > start && opcode.target <= start + cheap)
			return start;
	}
	return start + cheap;
}

static void add_start(struct probe_points *points, u64 start)
{
	array_for_each(point, &points->all) {
		if (point->address == start) {
			point->role = point->role == PROBE_RESTART ? PROBE_START : PROBE_WHOLE_CALL;
			return;
		}
	}
	add_point(points, start, PROBE_START);
}

const char *exits_find_start(struct probe_points *points, const struct binary *binary, u64 address)
{
	const char *objection = patch_objection(binary, address);

	points->all.count = 0;
	points->is_incomplete = false;
	if (!objection)
		add_point(points, cheapest_start(binary, address), PROBE_START);
	return objection;
}

/* On arm64 the kernel emulates a return, so a plain probe there costs no more. */
static bool takes_return_probe(const struct binary *binary, u64 address, enum return_probe choice)
{
	GElf_Ehdr header;

	if (choice == NO_RETURN_PROBE || !gelf_getehdr(binary->image->elf, &header) ||
	    header.e_machine != EM_X86_64)
		return false;
	return choice == RETURN_PROBE_IS_SAFE || frame_allows_return_probe(binary, address);
}

const char *exits_find(struct probe_points *points, const struct binary *binary, u64 address,
		       enum return_probe return_probe)
{
	struct finder finder = { .binary = binary, .start = address, .points = points };
	const char *objection = exits_find_start(points, binary, address);
	u64 start = 0, size;

	if (objection)
		return objection;
	if (!image_function_bounds(binary->image, address, &start, &size) || start != address)
		return start ? "it is not the start of a function" :
			       "its function's end is not known";
	start = points->all.items[--points->all.count].address;
	array_push(&finder.entries, address);
	for (size_t i = 0; i < finder.entries.count; i++)
		follow_entry(&finder, finder.entries.items[i]);
	free(finder.entries.items);

	bool is_plain = !has_point_in(points, address, start);

	if (is_plain && takes_return_probe(binary, address, return_probe)) {
		points->all.count = 0;
		points->is_incomplete = false;
		array_push(&points->all, (struct probe_point){ start, PROBE_RETURNED });
		array_push(&points->all, (struct probe_point){ start, PROBE_START });
		return NULL;
	}
	if (points->is_incomplete)
		add_return_sites(points, binary, address);
	add_start(points, is_plain ? start : address);
	return NULL;
}
