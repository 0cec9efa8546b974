/* One line for each distinct stack, root first, as flamegraph.pl reads it. */
#include "base/log.h"
#include "format/format.h"
#include "format/text.h"

static void add_sample(struct format_context *context, const struct sample *sample)
{
	profile_add_stack(&context->profile, sample);
}

/* A semicolon would split the frame, and a number after a last space would pass for a weight. */
static void add_name(struct buffer *path, const char *name)
{
	size_t start = path->length;

	text_add(path, *name ? name : "[unnamed]");

	char *text = buffer_text(path) + start, *last_space = strrchr(text, ' ');

	if (last_space && !last_space[1 + strspn(last_space + 1, "0123456789.")])
		*last_space = '_';
	while ((text = strchr(text, ';')))
		*text = ':';
}

static const struct profile_event *event_at(const struct profile *profile, u32 node)
{
	const struct profile_event *event = profile->events.items;

	while (event->node != node)
		event++;
	return event;
}

static void add_line(struct format_context *context, const struct buffer *path,
		     const struct tree_node *node, double base_scale)
{
	buffer_add(context->out, path->data, path->length);
	if (context->is_diff)
		buffer_printf(context->out, " %.0Lf",
			      (long double)node->self[SIDE_BASE] * base_scale);
	buffer_add_char(context->out, ' ');
	buffer_add_unsigned(context->out, node->self[SIDE_MAIN]);
	buffer_add_char(context->out, '\n');
}

static bool has_only_calls(const struct profile *profile)
{
	array_for_each(event, &profile->events) {
		if (event->label && !event->label->is_call)
			return false;
	}
	return true;
}

static void finish(struct format_context *context)
{
	struct profile *profile = &context->profile;
	struct tree_node *nodes = profile->tree.nodes.items;
	struct buffer path = {};
	double base_scale = 1;

	profile_finish_stacks(profile);

	u32 first_event = nodes[TREE_ROOT].first_child;
	bool has_several_events = first_event && nodes[first_event].sibling;

	/* A node's stamp is the length of its path. */
	for (u32 at = first_event; at; at = tree_next(&profile->tree, TREE_ROOT, at, true)) {
		if (!nodes[at].parent)
			base_scale = profile_base_scale(profile, event_at(profile, at));
		path.length = nodes[nodes[at].parent].stamp;
		if (path.length)
			buffer_add_char(&path, ';');
		if (nodes[at].parent || has_several_events)
			add_name(&path, label_name(&profile->labels, nodes[at].label));
		nodes[at].stamp = path.length;
		if (nodes[at].samples)
			add_line(context, &path, &nodes[at], base_scale);
	}
	if (has_several_events && !has_only_calls(profile))
		log_note(
			"each event has a root of its own in the folded stacks; their weights may not be comparable");
	free(path.data);
}

const struct format folded_format = { .name = "folded",
				      .extensions = "|folded|collapsed|",
				      .needs_stacks = true,
				      .can_diff = true,
				      .sample = add_sample,
				      .finish = finish };
