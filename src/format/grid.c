#include "format/grid.h"

#include "format/text.h"

/* A few very long C++ names should not push every other row apart. */
#define MAX_PADDED_WIDTH 60

void grid_end_cell(struct grid *grid)
{
	buffer_add_char(&grid->text, '\0');
	array_push(&grid->ends, grid->text.length);
}

void grid_add_cell(struct grid *grid, const char *text)
{
	buffer_add_text(&grid->text, text);
	grid_end_cell(grid);
}

void grid_end_row(struct grid *grid)
{
	grid->columns = grid->columns ?: grid->ends.count;
}

static const char *cell_at(const struct grid *grid, size_t index)
{
	return grid->text.data + (index ? grid->ends.items[index - 1] : 0);
}

void grid_print(struct grid *grid, struct buffer *out)
{
	size_t widths[MAX_COLUMNS] = {};

	for (size_t i = 0; i < grid->ends.count; i++) {
		size_t width = strnlen(cell_at(grid, i), MAX_PADDED_WIDTH);

		widths[i % grid->columns] = MAX(widths[i % grid->columns], width);
	}
	for (size_t i = 0; i < grid->ends.count; i++) {
		size_t column = i % grid->columns;
		bool is_last = column + 1 == grid->columns;

		if (column < grid->number_columns)
			buffer_printf(out, "%*s", (int)widths[column], cell_at(grid, i));
		else
			text_add_padded(out, cell_at(grid, i), is_last ? 0 : widths[column]);
		buffer_add_text(out, is_last ? "\n" : "  ");
	}
	free(grid->text.data);
	free(grid->ends.items);
	*grid = (struct grid){};
}
