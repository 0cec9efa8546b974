/* A table for each event, with a row for each combination of the --by keys. */
#include <ctype.h>
#include <math.h>

#include "format/accesses.h"
#include "format/format.h"
#include "format/text.h"

#define TERMINAL_ROWS 30

/* A row is a node of the profile's tree: the end of the path event, first key, second key... */
struct table_state {
	struct accesses accesses;
	struct table events_with_hardware;
	bool has_totals;
	u32 stamp;
};

struct row {
	u32 node;
	double rank;
};

struct rows {
	ARRAY(struct row) all;
};

static void choose_default_keys(struct profile *profile)
{
	if (!profile->by.count)
		profile->by = (struct grouping){ { KEY_SYM, KEY_DSO }, 2 };
}

/* A recursive function counts once for each sample, which the stamp sees to. */
static void add_totals(struct format_context *context, u32 event, const struct sample *sample)
{
	struct table_state *state = context->state;
	struct profile *profile = &context->profile;

	state->has_totals = true;
	state->stamp++;
	for (u32 i = 0; i <= sample->depth; i++) {
		u32 row = profile_group(profile, event, sample,
					i ? &sample->stack[i - 1] : &sample->leaf, &sample->datum);
		struct tree_node *node = &profile->tree.nodes.items[row];

		node->total[SIDE_MAIN] += node->stamp == state->stamp ? 0 : sample->period;
		node->stamp = state->stamp;
	}
}

/*
 * Later runs are drawn by count and not by time, so they go in a tree of their own, under the
 * function.
 */
static void add_next_run(struct profile *profile, u32 event, const struct sample *sample)
{
	u32 node = tree_child(&profile->tree, event,
			      label_of_text(&profile->labels, LABEL_MARKER, "next_addr"));

	node = tree_child(&profile->tree, node,
			  label_of_frame(&profile->labels, KEY_SYM, &sample->leaf));
	profile->tree.nodes.items[node].samples++;
	node = profile_group(profile, node, sample, &sample->leaf, &sample->next_datum);
	profile->tree.nodes.items[node].samples++;
}

static void add_sample(struct format_context *context, const struct sample *sample)
{
	struct table_state *state = context->state;
	struct profile *profile = &context->profile;

	choose_default_keys(profile);

	u32 event = profile_count(profile, sample),
	    row = profile_group(profile, event, sample, &sample->leaf, &sample->datum);
	struct access_columns columns = { grouping_has(&profile->by, KEY_CACHELINE, KEY_CACHELINE),
					  sample->memory.level || sample->memory.latency };

	profile->tree.nodes.items[row].self[profile->side] += sample->period;
	profile->tree.nodes.items[row].samples += profile->side == SIDE_MAIN;
	if (sample->depth && !context->options.is_diff &&
	    grouping_has(&profile->by, KEY_SYM, KEY_LINE))
		add_totals(context, event, sample);
	if (profile->side == SIDE_BASE)
		return;
	if (sample->next_datum.address && grouping_has(&profile->by, KEY_REGION, KEY_NODE))
		add_next_run(profile, event, sample);
	if (columns.hardware)
		table_put(&state->events_with_hardware, event, state);
	if (columns.sharing || columns.hardware)
		accesses_add(&state->accesses, row, &profile->labels, sample, columns);
}

static bool is_next_run_root(const struct profile *profile, u32 node)
{
	return label_get(&profile->labels, profile->tree.nodes.items[node].label)->kind ==
	       LABEL_MARKER;
}

static int highest_first(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return COMPARE(b->rank, a->rank) ?: COMPARE(a->node, b->node);
}

static double base_amount(const struct format_context *context, const struct profile_event *event,
			  const struct tree_node *node)
{
	return (double)node->self[SIDE_BASE] * profile_base_scale(&context->profile, event);
}

static double rank_of(const struct format_context *context, const struct profile_event *event,
		      const struct tree_node *node)
{
	if (context->options.is_diff)
		return fabs((double)node->self[SIDE_MAIN] - base_amount(context, event, node));
	/* Rows with no weight of their own go by their total, and later runs by their number. */
	return (double)node->self[SIDE_MAIN] ?:
		       1 - 1 / (2 + (double)(node->total[SIDE_MAIN] + node->samples));
}

static struct rows rows_below(const struct format_context *context,
			      const struct profile_event *event, u32 top)
{
	const struct tree *tree = &context->profile.tree;
	struct rows rows = {};

	for (u32 at = tree_next(tree, top, top, true); at;
	     at = tree_next(tree, top, at, !is_next_run_root(&context->profile, at))) {
		if (!tree->nodes.items[at].first_child)
			array_push(&rows.all, (struct row){ at, rank_of(context, event,
									&tree->nodes.items[at]) });
	}
	array_sort(&rows.all, highest_first);
	return rows;
}

static void add_key_headings(struct grid *grid, const struct grouping *by)
{
	for (size_t i = 0; i < by->count; i++) {
		for (const char *letter = key_names[by->keys[i]]; *letter; letter++)
			buffer_add_char(&grid->text, (char)toupper(*letter));
		grid_end_cell(grid);
	}
}

/* Adds the labels of the last `count` nodes of the row's path. */
static void add_key_cells(struct grid *grid, const struct profile *profile, u32 node, size_t count)
{
	if (count > 1)
		add_key_cells(grid, profile, profile->tree.nodes.items[node].parent, count - 1);
	grid_add_cell(grid, label_name(&profile->labels, profile->tree.nodes.items[node].label));
}

static void add_share(struct grid *grid, u64 part, u64 whole)
{
	buffer_printf(&grid->text, "%.2f%%", whole ? 100.0 * (double)part / (double)whole : 0);
	grid_end_cell(grid);
}

static void add_amount(struct grid *grid, double amount, const struct profile_event *event,
		       const char *sign)
{
	buffer_add_text(&grid->text, sign);
	text_add_amount(&grid->text, amount, event->label->unit);
	grid_end_cell(grid);
}

static void add_number_headings(struct grid *grid, const struct format_context *context)
{
	static const char *const compared[] = {
		"CHANGE", "RELATIVE", "BASE", "NEW", "BASE%", "NEW%"
	};

	for (size_t i = 0; context->options.is_diff && i < ARRAY_SIZE(compared); i++)
		grid_add_cell(grid, compared[i]);
	if (!context->options.is_diff) {
		grid_add_cell(grid, "SELF");
		if (((const struct table_state *)context->state)->has_totals)
			grid_add_cell(grid, "TOTAL");
		grid_add_cell(grid, "AMOUNT");
		grid_add_cell(grid, "SAMPLES");
	}
	grid->number_columns = grid->ends.count;
}

static void add_comparison(struct grid *grid, const struct format_context *context,
			   const struct profile_event *event, const struct tree_node *node)
{
	double before = base_amount(context, event, node), after = (double)node->self[SIDE_MAIN];

	add_amount(grid, fabs(after - before), event, after < before ? "-" : "+");
	text_add_change(&grid->text, before, after);
	grid_end_cell(grid);
	add_amount(grid, before, event, "");
	add_amount(grid, after, event, "");
	add_share(grid, node->self[SIDE_BASE], event->weight[SIDE_BASE]);
	add_share(grid, node->self[SIDE_MAIN], event->weight[SIDE_MAIN]);
}

static void add_numbers(struct grid *grid, const struct format_context *context,
			const struct profile_event *event, const struct tree_node *node)
{
	add_share(grid, node->self[SIDE_MAIN], event->weight[SIDE_MAIN]);
	if (((const struct table_state *)context->state)->has_totals)
		add_share(grid, MAX(node->total[SIDE_MAIN], node->self[SIDE_MAIN]),
			  event->weight[SIDE_MAIN]);
	add_amount(grid, (double)node->self[SIDE_MAIN], event, "");
	buffer_add_unsigned(&grid->text, node->samples);
	grid_end_cell(grid);
}

static size_t shown_count(const struct format_context *context, const struct rows *rows)
{
	return context->options.is_terminal ? MIN(rows->all.count, TERMINAL_ROWS) : rows->all.count;
}

static void print_rows(struct format_context *context, const struct profile_event *event)
{
	const struct table_state *state = context->state;
	const struct profile *profile = &context->profile;
	struct access_columns columns = { grouping_has(&profile->by, KEY_CACHELINE, KEY_CACHELINE),
					  table_get(&state->events_with_hardware, event->node) };
	struct rows rows = rows_below(context, event, event->node);
	size_t shown = shown_count(context, &rows);
	struct grid grid = {};

	add_number_headings(&grid, context);
	add_key_headings(&grid, &profile->by);
	accesses_add_headings(&grid, columns);
	grid_end_row(&grid);
	for (const struct row *row = rows.all.items; shown && row < rows.all.items + shown; row++) {
		(context->options.is_diff ? add_comparison : add_numbers)(
			&grid, context, event, &profile->tree.nodes.items[row->node]);
		add_key_cells(&grid, profile, row->node, profile->by.count);
		accesses_add_cells(&grid, &state->accesses, row->node, &profile->labels, columns);
	}
	grid_print(&grid, context->out);
	if (shown == TERMINAL_ROWS && shown < rows.all.count)
		buffer_printf(context->out, "(%zu more rows; a pipe or a file gets them all)\n",
			      rows.all.count - shown);
	free(rows.all.items);
}

static void print_next_runs(struct format_context *context, const struct profile_event *event,
			    u32 top)
{
	const struct profile *profile = &context->profile;
	const struct tree_node *nodes = profile->tree.nodes.items;
	struct rows rows = rows_below(context, event, top);
	struct grid grid = { .number_columns = 2 };

	buffer_add_text(
		context->out,
		"\nWhere the instructions whose address was lost usually go (by count of later runs, not by time):\n");
	grid_add_cell(&grid, "OF ITS RUNS");
	grid_add_cell(&grid, "RUNS");
	grid_add_cell(&grid, "FUNCTION");
	add_key_headings(&grid, &profile->by);
	grid_end_row(&grid);
	for (size_t i = 0, shown = shown_count(context, &rows); rows.all.items && i < shown; i++) {
		u32 row = rows.all.items[i].node, function = row;

		while (nodes[function].parent != top)
			function = nodes[function].parent;
		add_share(&grid, nodes[row].samples, nodes[function].samples);
		buffer_add_unsigned(&grid.text, nodes[row].samples);
		grid_end_cell(&grid);
		add_key_cells(&grid, profile, row, profile->by.count + 1);
	}
	grid_print(&grid, context->out);
	free(rows.all.items);
}

static void print_heading(struct format_context *context, const struct profile_event *event)
{
	struct buffer *out = context->out;

	buffer_add_text(out, out->length ? "\n" : "");
	text_add_event_total(out, event, ESCAPE_TERMINAL);
	if (context->options.is_diff)
		text_add_base_total(out, &context->profile, event);
	buffer_add_char(out, '\n');
}

static void finish(struct format_context *context)
{
	struct profile *profile = &context->profile;

	choose_default_keys(profile);
	tree_link(&profile->tree);
	array_for_each(event, &profile->events) {
		if (!event->label)
			continue;
		print_heading(context, event);
		print_rows(context, event);
		for (u32 child = profile->tree.nodes.items[event->node].first_child; child;
		     child = profile->tree.nodes.items[child].sibling) {
			if (is_next_run_root(profile, child) && !context->options.is_diff)
				print_next_runs(context, event, child);
		}
	}
}

static void deinit(void *pointer)
{
	struct table_state *state = pointer;

	accesses_deinit(&state->accesses);
	table_clear(&state->events_with_hardware, NULL);
}

const struct format table_format = { .name = "table",
				     .extensions = "|table|",
				     .can_diff = true,
				     .state_size = sizeof(struct table_state),
				     .sample = add_sample,
				     .finish = finish,
				     .deinit = deinit };
