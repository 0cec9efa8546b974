#include "model/blame.h"

static bool is_same_function(const struct frame *a, const struct frame *b)
{
	return a->place->sym && b->place->sym && streq(a->place->sym, b->place->sym);
}

/* The index of the first frame that the leaf is called from, or inlined into. */
static u32 first_caller(const struct sample *sample)
{
	const struct frame *stack = sample->stack, *leaf = &sample->leaf;
	u32 at = 0;

	/* The thread may have entered the kernel before the interrupt came. */
	while (at < sample->depth && stack[at].place->kind == PLACE_KERNEL &&
	       leaf->place->kind != PLACE_KERNEL)
		at++;
	while (at < sample->depth && stack[at].inlined) {
		if (leaf->inlined && is_same_function(leaf, &stack[at]))
			return at + 1;
		at++;
	}
	return leaf->inlined ? at : at + 1;
}

const struct sample *blame_own_leaf(const struct sample *sample, struct blamed_sample *room)
{
	if (!sample->memory.source || !sample->depth || !sample->leaf.ip ||
	    sample->stack[0].ip == sample->leaf.ip)
		return sample;
	room->stack.count = 0;
	array_push(&room->stack, sample->leaf);
	for (u32 i = first_caller(sample); i < sample->depth; i++)
		array_push(&room->stack, sample->stack[i]);
	room->sample = *sample;
	room->sample.stack = room->stack.items;
	room->sample.depth = room->stack.count;
	return &room->sample;
}
