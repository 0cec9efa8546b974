/* A standalone flame graph, with a section for each event or for all calls. It can zoom and search.
 */
#include <math.h>

#include "format/assets.h"
#include "format/format.h"
#include "format/hues.h"
#include "format/text.h"

#define WIDTH 1200.0
#define MARGIN 10.0
#define ROW 17
#define HEADER 44
#define SECTION_HEADER 30
#define CHARACTER_WIDTH 6.7
/* Narrower boxes are left out, which bounds the file's size. Zooming in shows those above this. */
#define MIN_SHARE 0.00005

struct section {
	struct format_context *context;
	const struct profile_event *event;
	enum side side; /* whose weights give the widths */
	int top, bottom;
	ARRAY(u64) next_offset; /* at each depth */
};

static void start(struct format_context *context)
{
	context->profile.gathers_calls = true;
}

static void add_sample(struct format_context *context, const struct sample *sample)
{
	profile_add_stack(&context->profile, sample);
}

static void add_xml(struct buffer *out, const char *text, size_t length)
{
	buffer_add_escaped(out, text, length, ESCAPE_XML);
}

static bool is_drawn(const struct section *section, const struct tree_node *node)
{
	return node->total[section->side] &&
	       (double)node->total[section->side] >=
		       MIN_SHARE * (double)section->event->weight[section->side];
}

/* Sets the stamp of each node that is drawn to its depth, and returns the greatest. */
static u32 measure_depths(const struct section *section)
{
	struct tree *tree = &section->context->profile.tree;
	u32 top = section->event->node, deepest = 0;

	for (u32 at = tree_next(tree, top, top, true); at;) {
		struct tree_node *node = &tree->nodes.items[at];

		node->stamp = tree->nodes.items[node->parent].stamp + 1;
		deepest = is_drawn(section, node) ? MAX(deepest, node->stamp) : deepest;
		at = tree_next(tree, top, at, is_drawn(section, node));
	}
	return deepest;
}

static double amount_of(const struct section *section, const struct tree_node *node, enum side side)
{
	double scale = profile_base_scale(&section->context->profile, section->event);

	return (double)node->total[side] * (side == SIDE_BASE ? scale : 1);
}

/* From -1, for all gone, to 1, for all new. */
static double change_of(const struct section *section, const struct tree_node *node)
{
	double before = amount_of(section, node, SIDE_BASE),
	       after = amount_of(section, node, SIDE_MAIN);

	return (after - before) / MAX(MAX(before, after), 1);
}

static void add_colour(const struct section *section, const struct tree_node *node)
{
	static const int saturations[] = {
		[LABEL_GROUP] = 15, [LABEL_WAKER] = 15, [LABEL_WAKER_FRAME] = 35
	};
	const struct labels *labels = &section->context->profile.labels;
	const char *name = label_name(labels, node->label);
	enum label_kind kind = label_get(labels, node->label)->kind;
	u64 variety = hash_bytes(name, strlen(name), 0);
	double change = change_of(section, node);

	if (section->context->is_diff)
		buffer_printf(section->context->out, "hsl(%d,85%%,%.0f%%)", change > 0 ? 5 : 215,
			      94 - 32 * fabs(change));
	else if (kind == LABEL_STATE)
		buffer_printf(section->context->out, "hsl(%u,95%%,74%%)",
			      hue_of_label(labels, node->label));
	else
		buffer_printf(section->context->out, "hsl(%lu,%d%%,%lu%%)",
			      hue_of_label(labels, node->label) + variety % 30,
			      saturations[kind] ?: 80, 66 + (variety >> 8) % 10);
}

static void add_comparison(const struct section *section, const struct tree_node *node)
{
	struct buffer *out = section->context->out;
	double before = amount_of(section, node, SIDE_BASE),
	       after = amount_of(section, node, SIDE_MAIN);

	buffer_add_text(out, "; ");
	text_add_change(out, before, after);
	buffer_add_text(out, ", from ");
	text_add_amount(out, before, section->event->label->unit);
	buffer_add_text(out, " to ");
	text_add_amount(out, after, section->event->label->unit);
}

static void add_tooltip(const struct section *section, const struct tree_node *node,
			const char *name, double share)
{
	struct buffer *out = section->context->out;

	buffer_add_text(out, "<title>");
	add_xml(out, name, strlen(name));
	buffer_add_text(out, " (");
	text_add_amount(out, amount_of(section, node, section->side), section->event->label->unit);
	buffer_printf(out, ", %.2f%%", 100 * share);
	if (section->context->is_diff)
		add_comparison(section, node);
	buffer_add_text(out, ")</title>");
}

/* The text is also drawn here, for viewers that run no script. */
static void add_box(const struct section *section, const struct tree_node *node, u64 offset)
{
	struct buffer *out = section->context->out;
	const char *name = label_name(&section->context->profile.labels, node->label);
	double whole = (double)section->event->weight[section->side],
	       share = (double)node->total[section->side] / whole;
	double x = MARGIN + (double)offset / whole * (WIDTH - 2 * MARGIN),
	       width = share * (WIDTH - 2 * MARGIN);
	size_t room = width > 4 * CHARACTER_WIDTH ? (size_t)(width / CHARACTER_WIDTH) - 1 : 0,
	       shown = MIN(strlen(name), room);
	int y = section->bottom - (int)(node->stamp + 1) * ROW;

	while (shown && (name[shown] & 0xc0) == 0x80)
		shown--;
	buffer_printf(out, "<g class=\"box\" data-start=\"%lu\" data-weight=\"%lu\">", offset,
		      node->total[section->side]);
	add_tooltip(section, node, name, share);
	buffer_printf(out, "<rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" fill=\"", x, y,
		      width, ROW - 1);
	add_colour(section, node);
	buffer_printf(out, "\"/><text x=\"%.2f\" y=\"%d\">", x + 3, y + ROW - 5);
	add_xml(out, name, shown);
	buffer_add_text(out, "</text></g>\n");
}

static void add_heading(const struct section *section)
{
	struct buffer *out = section->context->out;

	buffer_printf(out, "<text class=\"heading\" x=\"%.0f\" y=\"%d\">", MARGIN,
		      section->top + SECTION_HEADER - 10);
	if (section->context->is_diff)
		buffer_add_text(out, section->side == SIDE_BASE ? "The base. " : "The new run. ");
	text_add_event_total(out, section->event, ESCAPE_XML);
	if (section->context->is_diff) {
		text_add_base_total(out, &section->context->profile, section->event);
		buffer_add_text(out, ". Red has grown and blue has shrunk.");
	}
	buffer_add_text(out, "</text>\n");
}

static void add_section(struct section *section)
{
	const struct tree *tree = &section->context->profile.tree;
	u32 top = section->event->node;

	buffer_add_text(section->context->out, "<g class=\"section\">\n");
	add_heading(section);
	array_push(&section->next_offset, 0);
	for (u32 at = top; at;) {
		const struct tree_node *node = &tree->nodes.items[at];
		u64 offset = section->next_offset.items[node->stamp];

		section->next_offset.items[node->stamp] += node->total[section->side];
		section->next_offset.count = node->stamp + 1;
		array_push(&section->next_offset, offset);
		if (is_drawn(section, node))
			add_box(section, node, offset);
		at = tree_next(tree, top, at, is_drawn(section, node));
	}
	buffer_add_text(section->context->out, "</g>\n");
	free(section->next_offset.items);
}

/* Returns the height that the sections take. */
static int lay_out(struct format_context *context, bool draws)
{
	int height = HEADER;

	array_for_each(event, &context->profile.events) {
		const struct profile_event *whole = profile_section_at(&context->profile, event);

		for (enum side side = 0; whole && side < (context->is_diff ? SIDE_COUNT : 1);
		     side++) {
			struct section section = { context, whole, side, height };

			section.bottom = height +=
				SECTION_HEADER + (int)(measure_depths(&section) + 1) * ROW;
			if (draws)
				add_section(&section);
		}
	}
	return height;
}

static void finish(struct format_context *context)
{
	profile_finish_stacks(&context->profile);

	int height = lay_out(context, false) + ROW;

	buffer_printf(
		context->out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.0f\" height=\"%d\" viewBox=\"0 0 %.0f %d\">\n"
		"<style>%s</style>\n<rect class=\"page\" width=\"100%%\" height=\"100%%\"/>\n<text class=\"title\" x=\"%.0f\" y=\"26\">%s</text>\n"
		"<text id=\"matched\" x=\"880\" y=\"26\"/><text id=\"reset\" class=\"button\" x=\"1050\" y=\"26\">Reset zoom</text>"
		"<text id=\"search\" class=\"button\" x=\"1145\" y=\"26\">Search</text>\n",
		WIDTH, height, WIDTH, height, asset_svg_css, MARGIN,
		context->profile.events.count ? "Flame graph" : "No samples");
	lay_out(context, true);
	buffer_printf(context->out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", asset_svg_js);
}

const struct format svg_format = { .name = "svg",
				   .extensions = "|svg|",
				   .needs_stacks = true,
				   .can_diff = true,
				   .start = start,
				   .sample = add_sample,
				   .finish = finish };
