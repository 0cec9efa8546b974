#include "format/grid.h"

#include "format/text.h"

/* A few very long C++ names should not push every other row apart. */
#define MAX_PADDED_WIDTH 60

void grid_end_cell(struct grid *grid)
{
	buffer_add_char(&grid->text, '\0');
	grid->ends[grid->cell_count++] = grid->text.length;
}

void grid_add_cell(struct grid *grid, const char *text)
{
	buffer_add_text(&grid->text, text);
	grid_end_cell(grid);
}

static void print_cell(struct grid *grid, size_t column, const char *cell)
{
	struct buffer *out = &grid->output->buffer;
	bool is_last = column + 1 == grid->cell_count;

	if (column < grid->number_columns) {
		for (size_t used = strlen(cell); used < grid->widths[column]; used++)
			buffer_add_char(out, ' ');
		buffer_add_text(out, cell);
	} else {
		text_add_padded(out, cell, is_last ? 0 : grid->widths[column]);
	}
	buffer_add_text(out, is_last ? "\n" : "  ");
}

void grid_end_row(struct grid *grid)
{
	for (size_t i = 0; i < grid->cell_count; i++) {
		const char *cell = grid->text.data + (i ? grid->ends[i - 1] : 0);

		if (grid->output)
			print_cell(grid, i, cell);
		else
			grid->widths[i] = MAX(grid->widths[i], strnlen(cell, MAX_PADDED_WIDTH));
	}
	grid->cell_count = grid->text.length = 0;
	if (grid->output && output_is_full(grid->output))
		output_flush(grid->output);
}

void grid_deinit(struct grid *grid)
{
	free(grid->text.data);
}
