#include "model/profile.h"

#include "base/reach.h"
#include "model/wait.h"

void profile_init(struct profile *profile, const struct grouping *by)
{
	*profile = (struct profile){};
	if (by)
		profile->by = *by;
	labels_init(&profile->labels);
	tree_init(&profile->tree);
}

void profile_deinit(struct profile *profile)
{
	labels_deinit(&profile->labels);
	tree_deinit(&profile->tree);
	free(profile->events.items);
}

static bool is_gathered(const struct profile *profile, const struct event_label *label)
{
	return label->is_call && profile->gathers_calls;
}

static u32 add_event_node(struct profile *profile, u32 parent, const struct event_label *label)
{
	return tree_child(&profile->tree, parent,
			  label_of_text(&profile->labels, LABEL_GROUP, label->name));
}

static void gather_call(struct profile *profile, struct profile_event *event)
{
	static const struct event_label several = { .name = "calls",
						    .unit = UNIT_NS,
						    .is_call = true };
	bool is_first = !profile->calls.label;

	/* Its kind keeps it apart from an event that has the same name. */
	profile->calls_node =
		tree_child(&profile->tree, TREE_ROOT,
			   label_of_text(&profile->labels, LABEL_MARKER, several.name));
	event->node = add_event_node(profile, profile->calls_node, event->label);
	profile->calls.label = is_first ? event->label : &several;
	profile->calls.node = is_first ? event->node : profile->calls_node;
	if (is_first || event->label->index < profile->first_call)
		profile->first_call = event->label->index;
}

static struct profile_event *event_of(struct profile *profile, const struct event_label *label)
{
	struct profile_event *event = array_reach(&profile->events, label->index);

	if (!event->label) {
		event->label = label;
		if (is_gathered(profile, label))
			gather_call(profile, event);
		else
			event->node = add_event_node(profile, TREE_ROOT, label);
	}
	return event;
}

static void extend_span(struct profile *profile, const struct sample *sample)
{
	u64 start = sample_start(sample);

	if (start && (!profile->start_time || start < profile->start_time))
		profile->start_time = start;
	profile->end_time = MAX(profile->end_time, sample->time);
}

static void add_to_event(struct profile_event *event, enum side side, const struct sample *sample)
{
	event->samples[side] += sample_multiplicity(sample);
	event->weight[side] += sample->period;
}

u32 profile_count(struct profile *profile, const struct sample *sample)
{
	struct profile_event *event = event_of(profile, sample->event);

	add_to_event(event, profile->side, sample);
	if (is_gathered(profile, sample->event))
		add_to_event(&profile->calls, profile->side, sample);
	event->is_memory |= sample->memory.source != MEMORY_SOURCE_NONE;
	extend_span(profile, sample);
	return event->node;
}

void profile_count_loss(struct profile *profile, const struct loss *loss)
{
	event_of(profile, loss->event)->lost[profile->side] += loss->count;
	if (is_gathered(profile, loss->event))
		profile->calls.lost[profile->side] += loss->count;
}

u32 profile_section_index(const struct profile *profile, u32 event)
{
	return is_gathered(profile, profile->events.items[event].label) ? profile->first_call :
									  event;
}

const struct profile_event *profile_section_at(const struct profile *profile,
					       const struct profile_event *event)
{
	if (!event->label)
		return NULL;
	if (!is_gathered(profile, event->label))
		return event;
	return event->label->index == profile->first_call ? &profile->calls : NULL;
}

static u32 descend_groups(struct profile *profile, u32 node, const struct sample *sample)
{
	for (size_t i = 0; i < profile->by.count; i++) {
		struct group group = group_of(&profile->labels, &profile->by.keys[i], sample,
					      &sample->leaf, &sample->datum);

		node = tree_child(&profile->tree, node, label_of_group(&profile->labels, group));
	}
	return node;
}

static const char *const stack_end_markers[] = {
	[STACK_TRUNCATED] = "[truncated stack]",
	[STACK_BROKEN] = "[broken stack]",
};

u32 profile_descend(struct profile *profile, u32 node, const struct sample *sample,
		    enum frame_label which)
{
	struct tree *tree = &profile->tree;
	struct labels *labels = &profile->labels;
	const struct frame *leaf = sample->depth ? sample->stack : &sample->leaf;
	const char *marker = stack_end_markers[sample->stack_end], *state = wait_state(sample);

	if (marker)
		node = tree_child(tree, node, label_of_text(labels, LABEL_MARKER, marker));
	for (size_t i = MAX(sample->depth, 1); i--;)
		node = tree_child(tree, node, label_of_frame(labels, which, &leaf[i]));
	return state ? tree_child(tree, node, label_of_state_box(labels, state)) : node;
}

/* Its leaf comes first, so that the two stacks meet where the one woke the other. */
static u32 descend_waker(struct profile *profile, u32 node, const struct waker *waker)
{
	struct tree *tree = &profile->tree;
	struct labels *labels = &profile->labels;
	const char *marker = stack_end_markers[waker->stack_end];

	node = tree_child(tree, node, label_of_waker_box(labels, waker));
	for (u32 i = 0; i < waker->depth; i++) {
		u32 function = label_of_frame(labels, FRAME_FUNCTION, &waker->stack[i]);

		node = tree_child(tree, node, label_as_wakers(labels, function));
	}
	return marker ? tree_child(tree, node, label_of_text(labels, LABEL_WAKER_FRAME, marker)) :
			node;
}

u32 profile_add_stack(struct profile *profile, const struct sample *sample)
{
	u32 group = descend_groups(profile, profile_count(profile, sample), sample);
	u32 leaf = profile_descend(profile, group, sample, FRAME_FUNCTION);

	if (sample->waker)
		leaf = descend_waker(profile, leaf, sample->waker);
	profile->tree.nodes.items[leaf].self[profile->side] += sample->period;
	profile->tree.nodes.items[leaf].samples++;
	return leaf;
}

static int compare_names(const void *left, const void *right, void *context)
{
	const struct profile *profile = context;
	u32 a = profile->tree.nodes.items[*(const u32 *)left].label,
	    b = profile->tree.nodes.items[*(const u32 *)right].label;

	return strcmp(label_name(&profile->labels, a), label_name(&profile->labels, b)) ?:
		       COMPARE(a, b);
}

void profile_finish_stacks(struct profile *profile)
{
	tree_sum(&profile->tree);
	tree_order(&profile->tree, compare_names, profile);
}

double profile_base_scale(const struct profile *profile, const struct profile_event *event)
{
	const u64 *weight =
		is_gathered(profile, event->label) ? profile->calls.weight : event->weight;

	if (profile->scale.to_total && weight[SIDE_MAIN] && weight[SIDE_BASE])
		return (double)weight[SIDE_MAIN] / (double)weight[SIDE_BASE];
	return profile->scale.factor ?: 1;
}
