#include "unwind/skid.h"

#include "unwind/arch.h"

/* Further out, the same function is more likely another call of it than the one that skidded. */
#define MAX_CALLS_IN_SKID 4

static const struct place *real_function(const struct place *place)
{
	while (place->inlined_into)
		place = place->inlined_into;
	return place;
}

static bool is_in_function(const struct frame *blamed, u64 ip, const struct place *place)
{
	const struct place *a = real_function(blamed->place), *b = real_function(place);

	if (is_kernel_address(blamed->ip) != is_kernel_address(ip))
		return false;
	if (is_kernel_address(ip))
		return a->sym && b->sym && streq(a->sym, b->sym) && streq(a->dso, b->dso);
	/* Each function has a string of its own, which tells overloads apart. */
	return a->dso == b->dso && a->sym == b->sym && a->func == b->func && (a->sym || a->func);
}

static bool follows_call_of(struct code_reader *reader, const struct frame *blamed, u64 ip)
{
	u64 callee = is_kernel_address(ip) ? 0 : arch_direct_callee(reader, ip);
	const struct site *site = callee ? code_site(reader, callee, false) : NULL;

	return site && is_in_function(blamed, callee, &site->place);
}

/* Returns the index that follows a real frame and the frames that are inlined into it. */
static size_t next_real_frame(const struct frames *frames, size_t index)
{
	while (frames->all.items[index].inlined)
		index++;
	return index + 1;
}

/* Puts one real frame in the place of the first `count` entries. */
static void replace_innermost(struct frames *frames, size_t count, u64 ip, struct place *place)
{
	size_t added = 0, kept = frames->all.count - count;

	for (const struct place *each = place; each; each = each->inlined_into)
		added++;
	for (size_t i = 0; i < count; i++)
		frames->real_count -= !frames->all.items[i].inlined;
	array_reserve(&frames->all, added + kept);
	memmove(frames->all.items + added, frames->all.items + count, kept * sizeof(struct frame));
	for (size_t i = 0; place; place = place->inlined_into)
		frames->all.items[i++] = frame_at(ip, place);
	frames->all.count = added + kept;
	frames->real_count++;
}

/* The blamed function may have returned to the innermost frame, whose last call then shows it. */
static bool restore_returned_call(struct code_reader *reader, const struct raw_stack *stack,
				  const struct frame *blamed, struct frames *frames)
{
	if (stack->user == USER_STACK_NONE)
		return false;

	struct cursor cursor = unwind_cursor(stack);
	u64 ip = arch_last_return_address(&cursor);
	struct site *site = ip ? code_site(reader, ip, true) : NULL;

	if (!site || frames->real_count == frames->limit ||
	    !is_in_function(frames->all.items, ip, &site->place) ||
	    !follows_call_of(reader, blamed, ip))
		return false;
	replace_innermost(frames, next_real_frame(frames, 0), ip, &site->place);
	replace_innermost(frames, 0, blamed->ip, blamed->place);
	return true;
}

/* Returns how many entries came after the blamed instruction, or 0 if the stack does not say. */
static size_t count_later_frames(struct code_reader *reader, const struct frame *blamed,
				 const struct frames *frames, size_t first)
{
	size_t calls = MAX_CALLS_IN_SKID;

	for (size_t at = first; at < frames->all.count && calls--;
	     at = next_real_frame(frames, at)) {
		const struct frame *frame = &frames->all.items[at];

		/* The blamed function has since jumped to another, as a tail call does. */
		if (follows_call_of(reader, blamed, frame->ip))
			return at;
		if (is_in_function(blamed, frame->ip, frame->place))
			return next_real_frame(frames, at);
	}
	return 0;
}

bool skid_undo(struct code_reader *reader, const struct raw_stack *stack,
	       const struct frame *blamed, struct frames *frames)
{
	size_t later = 0;

	if (frames->all.count) {
		const struct frame *innermost = frames->all.items;

		if (innermost->ip == blamed->ip)
			return true;
		later = next_real_frame(frames, 0);
		if (!is_in_function(blamed, innermost->ip, innermost->place)) {
			later = count_later_frames(reader, blamed, frames, later);
			if (!later && restore_returned_call(reader, stack, blamed, frames))
				return true;
		}
	}
	replace_innermost(frames, later ?: frames->all.count, blamed->ip, blamed->place);
	return later;
}
