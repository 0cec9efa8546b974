/* A table for each event, or for all calls, with a row for each combination of the --by keys. */
#include <math.h>
#include <sys/ioctl.h>

#include "format/format.h"
#include "format/length_cells.h"
#include "format/sums.h"
#include "format/text.h"
#include "model/spell.h"

#define TERMINAL_ROWS 30

/* About how many of a terminal's columns each part of a table needs. */
#define DISTRIBUTION_WIDTH 52
#define COMPARED_CALLS_WIDTH 116
#define KEY_WIDTH 14

/* Row numbers by event, and within an event from the top of its table down. */
struct order {
	u32 *rows;
	size_t next;
};

/* The rows of one table that are being printed. */
struct section {
	const struct format_context *context;
	struct sums *sums;
	const struct profile_event *event;
	const u32 *rows;
	size_t count, shown;
	bool has_states, has_totals;
	bool is_narrow; /* some columns of lengths are left out, to make room for the keys */
};

static void start(struct format_context *context)
{
	struct profile *profile = &context->profile;
	struct sums *sums = context->state;
	bool has_keys = profile->by.count;

	profile->gathers_calls = !has_keys || grouping_has(&profile->by, "event");
	if (!has_keys)
		grouping_parse(&profile->by, "sym,dso");
	sums_init(sums, profile, context->is_diff);
	sums->calls_go_by_event = !has_keys;
}

static void add_sample(struct format_context *context, const struct sample *sample)
{
	sums_add(context->state, &context->profile, sample);
}

static double base_amount(const struct format_context *context, u32 row)
{
	const struct sums *sums = context->state;
	const struct profile *profile = &context->profile;

	return (double)sums_base(sums, row) *
	       profile_base_scale(profile, &profile->events.items[rows_event(&sums->rows, row)]);
}

static double change_of(const struct format_context *context, u32 row)
{
	return fabs((double)sums_own(context->state, row).weight - base_amount(context, row));
}

static u32 table_of(const struct format_context *context, const struct rows *rows, u32 row)
{
	return profile_section_index(&context->profile, rows_event(rows, row));
}

/* Rows with no weight of their own go by their total. */
static int compare_rows(const void *left, const void *right, void *pointer)
{
	const struct format_context *context = pointer;
	const struct sums *sums = context->state;
	u32 a = *(const u32 *)left, b = *(const u32 *)right;
	struct row_sum own_a = sums_own(sums, a), own_b = sums_own(sums, b);
	int order = COMPARE(table_of(context, &sums->rows, a), table_of(context, &sums->rows, b));

	if (order)
		return order;
	if (context->is_diff)
		order = COMPARE(change_of(context, b), change_of(context, a));
	else if (own_a.weight || own_b.weight)
		order = COMPARE(own_b.weight, own_a.weight);
	else
		order = COMPARE(sums_total(sums, b) + own_b.samples,
				sums_total(sums, a) + own_a.samples);
	return order ?: COMPARE(a, b);
}

static int compare_next_rows(const void *left, const void *right, void *context)
{
	const struct sums *sums = ((const struct format_context *)context)->state;
	u32 a = *(const u32 *)left, b = *(const u32 *)right;
	int order = COMPARE(table_of(context, &sums->next_rows, a),
			    table_of(context, &sums->next_rows, b));

	if (!order)
		order = COMPARE(sums->next_runs.items[b], sums->next_runs.items[a]);
	return order ?: COMPARE(a, b);
}

static bool goes_by_event(const struct section *section)
{
	return section->sums->calls_go_by_event && section->event->label->is_call;
}

/* Returns 0 if it is not known, or the table goes elsewhere. */
static size_t terminal_width(const struct format_context *context)
{
	struct winsize size;

	return !context->is_terminal || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) ? 0 : size.ws_col;
}

static bool lacks_room(const struct section *section)
{
	const struct format_context *context = section->context;
	const struct event_label *event = section->event->label;
	size_t keys = goes_by_event(section) ? 1 : context->profile.by.count;
	size_t width = terminal_width(context);
	size_t needed = (keys + section->has_states + section->has_totals) * KEY_WIDTH;

	if (!width)
		return false;
	if (context->is_diff)
		return event->is_call && width < needed + COMPARED_CALLS_WIDTH;
	return event_has_lengths(event) && width < needed + DISTRIBUTION_WIDTH;
}

/* Events must be asked for in order. */
static struct section next_section(const struct format_context *context, const struct rows *rows,
				   struct order *order, const struct profile_event *event)
{
	struct section section = { .context = context,
				   .sums = context->state,
				   .event = profile_section_at(&context->profile, event),
				   .rows = order->rows + order->next };

	for (; order->next < rows->count; order->next++, section.count++) {
		u32 row = order->rows[order->next];

		if (table_of(context, rows, row) != event->label->index)
			break;
		section.has_states |= rows_state(rows, row) != 0;
	}
	section.has_totals = section.sums->totals.count && !goes_by_event(&section);
	section.is_narrow = lacks_room(&section);
	section.shown = context->is_terminal ? MIN(section.count, TERMINAL_ROWS) : section.count;
	return section;
}

static void add_key_headings(struct grid *grid, const struct grouping *by)
{
	for (size_t i = 0; i < by->count; i++) {
		text_add_heading(&grid->text, by->keys[i].name);
		grid_end_cell(grid);
	}
}

static void add_key_cells(struct grid *grid, const struct section *section, const struct rows *rows,
			  u32 row)
{
	for (size_t i = 0; i < rows->width; i++) {
		group_spell(&grid->text, &section->context->profile.labels,
			    rows_group(rows, row, i));
		grid_end_cell(grid);
	}
}

static void add_state(struct grid *grid, const struct section *section, u32 row)
{
	u32 state = rows_state(&section->sums->rows, row);

	grid_add_cell(grid, state ? label_name(&section->context->profile.labels, state - 1) :
				    UNKNOWN_NAME);
}

static void add_share(struct grid *grid, u64 part, u64 whole)
{
	buffer_printf(&grid->text, "%.2f%%", whole ? 100.0 * (double)part / (double)whole : 0);
	grid_end_cell(grid);
}

static void add_count(struct grid *grid, u64 count)
{
	buffer_add_unsigned(&grid->text, count);
	grid_end_cell(grid);
}

static void add_amount(struct grid *grid, double amount, const struct profile_event *event)
{
	if (event->label->is_call)
		text_add_length(&grid->text, amount);
	else
		text_add_amount(&grid->text, amount, event->label->unit);
	grid_end_cell(grid);
}

static void add_number_headings(struct grid *grid, const struct section *section)
{
	static const char *const compared[] = {
		"CHANGE", "RELATIVE", "BASE", "NEW", "BASE%", "NEW%"
	};

	if (section->context->is_diff) {
		for (size_t i = 0; i < ARRAY_SIZE(compared); i++)
			grid_add_cell(grid, compared[i]);
		if (section->event->label->is_call && !section->is_narrow)
			length_cells_add_compared_headings(grid);
	} else if (event_has_lengths(section->event->label)) {
		grid_add_cell(grid, "SHARE");
		if (section->has_totals)
			grid_add_cell(grid, "INCLUSIVE");
		length_cells_add_headings(grid, section->is_narrow);
	} else {
		grid_add_cell(grid, "SELF");
		if (section->has_totals)
			grid_add_cell(grid, "TOTAL");
		grid_add_cell(grid, "AMOUNT");
		grid_add_cell(grid, "SAMPLES");
	}
	grid->number_columns = grid->cell_count;
}

static void add_comparison(struct grid *grid, const struct section *section, u32 row)
{
	const struct profile_event *event = section->event;
	u64 weight = sums_own(section->sums, row).weight;
	double before = base_amount(section->context, row), after = (double)weight;

	buffer_add_char(&grid->text, after < before ? '-' : '+');
	add_amount(grid, fabs(after - before), event);
	text_add_change(&grid->text, before, after);
	grid_end_cell(grid);
	add_amount(grid, before, event);
	add_amount(grid, after, event);
	add_share(grid, sums_base(section->sums, row), event->weight[SIDE_BASE]);
	add_share(grid, weight, event->weight[SIDE_MAIN]);
	if (event->label->is_call && !section->is_narrow)
		length_cells_add_compared(grid, sums_lengths(section->sums, SIDE_BASE, row),
					  sums_lengths(section->sums, SIDE_MAIN, row));
}

static void add_numbers(struct grid *grid, const struct section *section, u32 row)
{
	struct row_sum own = sums_own(section->sums, row);
	u64 whole = section->event->weight[SIDE_MAIN];

	add_share(grid, own.weight, whole);
	if (section->has_totals)
		add_share(grid, MAX(sums_total(section->sums, row), own.weight), whole);
	if (event_has_lengths(section->event->label)) {
		length_cells_add(grid, sums_lengths(section->sums, SIDE_MAIN, row), own.weight,
				 section->is_narrow);
		return;
	}
	add_amount(grid, (double)own.weight, section->event);
	add_count(grid, own.samples);
}

static void fill_table(struct grid *grid, const struct section *section)
{
	const struct profile *profile = &section->context->profile;
	struct sums *sums = section->sums;
	struct access_columns columns = {
		.sharing = sums_show_sharing(sums, section->event->label),
		.members = table_get(&sums->events_with_members, section->event->label->index),
		.hardware = !section->event->label->is_call &&
			    table_get(&sums->events_with_hardware, section->event->label->index),
	};

	add_number_headings(grid, section);
	if (section->has_states)
		grid_add_cell(grid, "STATE");
	if (goes_by_event(section))
		grid_add_cell(grid, "EVENT");
	else
		add_key_headings(grid, &profile->by);
	accesses_add_headings(grid, columns);
	grid_end_row(grid);
	for (const u32 *row = section->rows; row < section->rows + section->shown; row++) {
		if (section->context->is_diff)
			add_comparison(grid, section, *row);
		else
			add_numbers(grid, section, *row);
		if (section->has_states)
			add_state(grid, section, *row);
		if (goes_by_event(section))
			grid_add_cell(
				grid,
				profile->events.items[rows_event(&sums->rows, *row)].label->name);
		else
			add_key_cells(grid, section, &sums->rows, *row);
		accesses_add_cells(grid, &sums->accesses, *row, sums_own(sums, *row),
				   &profile->labels, columns);
		grid_end_row(grid);
	}
}

static void fill_next_runs(struct grid *grid, const struct section *section)
{
	struct sums *sums = section->sums;

	grid_add_cell(grid, "OF ITS RUNS");
	grid_add_cell(grid, "RUNS");
	grid->number_columns = grid->cell_count;
	grid_add_cell(grid, "FUNCTION");
	add_key_headings(grid, &section->context->profile.by);
	grid_end_row(grid);
	for (const u32 *row = section->rows; row < section->rows + section->shown; row++) {
		add_share(grid, sums->next_runs.items[*row], sums_function_runs(sums, *row));
		add_count(grid, sums->next_runs.items[*row]);
		add_key_cells(grid, section, &sums->next_rows, *row);
		grid_end_row(grid);
	}
}

static void print_grid(const struct section *section,
		       void (*fill)(struct grid *, const struct section *))
{
	struct grid grid = { .line_width = terminal_width(section->context) };

	fill(&grid, section);
	grid.output = section->context->output;
	fill(&grid, section);
	grid_deinit(&grid);
}

static void print_event(const struct section *section, const struct section *next_runs)
{
	const struct format_context *context = section->context;

	text_add_event_total(context->out, section->event, ESCAPE_TERMINAL);
	if (context->is_diff)
		text_add_base_total(context->out, &context->profile, section->event);
	buffer_add_char(context->out, '\n');
	print_grid(section, fill_table);
	if (section->shown < section->count)
		buffer_printf(context->out, "(%zu more rows; a pipe or a file gets them all)\n",
			      section->count - section->shown);
	if (section->is_narrow)
		buffer_add_text(context->out,
				"(a wider window, a pipe or a file gets more columns)\n");
	if (!next_runs->count)
		return;
	buffer_add_text(
		context->out,
		"\nWhere the instructions whose address was lost usually go (by count of later runs, not by time):\n");
	print_grid(next_runs, fill_next_runs);
}

static void finish(struct format_context *context)
{
	struct sums *sums = context->state;
	struct order order = { .rows = rows_sorted(&sums->rows, compare_rows, context) };
	struct order next_order = { .rows = rows_sorted(&sums->next_rows, compare_next_rows,
							context) };
	const char *gap = "";

	array_for_each(event, &context->profile.events) {
		if (!profile_section_at(&context->profile, event))
			continue;

		struct section section = next_section(context, &sums->rows, &order, event);
		struct section next_runs =
			next_section(context, &sums->next_rows, &next_order, event);

		buffer_add_text(context->out, gap);
		print_event(&section, &next_runs);
		gap = "\n";
	}
	free(order.rows);
	free(next_order.rows);
}

static void deinit(void *sums)
{
	sums_deinit(sums);
}

const struct format table_format = { .name = "table",
				     .extensions = "|table|",
				     .can_diff = true,
				     .takes_totals = true,
				     .state_size = sizeof(struct sums),
				     .start = start,
				     .sample = add_sample,
				     .finish = finish,
				     .deinit = deinit };
