#include "format/length_cells.h"

#include "format/text.h"

static void add_length(struct grid *grid, const struct lengths *lengths, u64 length)
{
	if (lengths->bin_count)
		text_add_length(&grid->text, (double)length);
	else
		buffer_add_char(&grid->text, '-');
	grid_end_cell(grid);
}

static void add_percentile(struct grid *grid, const struct lengths *lengths, u32 percent)
{
	add_length(grid, lengths, lengths_percentile(lengths, percent));
}

static void add_length_count(struct grid *grid, const struct lengths *lengths)
{
	buffer_printf(&grid->text, "%.0f", lengths_count(lengths));
	grid_end_cell(grid);
}

void length_cells_add_headings(struct grid *grid, bool is_narrow)
{
	grid_add_cell(grid, "COUNT");
	grid_add_cell(grid, "TOTAL");
	if (!is_narrow)
		grid_add_cell(grid, "P50");
	grid_add_cell(grid, "P99");
	if (!is_narrow)
		grid_add_cell(grid, "MAX");
}

void length_cells_add(struct grid *grid, const struct lengths *lengths, u64 total, bool is_narrow)
{
	add_length_count(grid, lengths);
	add_length(grid, lengths, total);
	if (!is_narrow)
		add_percentile(grid, lengths, 50);
	add_percentile(grid, lengths, 99);
	if (!is_narrow)
		add_length(grid, lengths, lengths->longest);
}

void length_cells_add_compared_headings(struct grid *grid)
{
	static const char *const headings[] = { "BASE COUNT", "NEW COUNT", "BASE P50",
						"NEW P50",    "BASE P99",  "NEW P99" };

	for (size_t i = 0; i < ARRAY_SIZE(headings); i++)
		grid_add_cell(grid, headings[i]);
}

void length_cells_add_compared(struct grid *grid, const struct lengths *before,
			       const struct lengths *after)
{
	add_length_count(grid, before);
	add_length_count(grid, after);
	add_percentile(grid, before, 50);
	add_percentile(grid, after, 50);
	add_percentile(grid, before, 99);
	add_percentile(grid, after, 99);
}
