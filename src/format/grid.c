#include "format/grid.h"

#include "format/text.h"

/* A few very long C++ names should not push every other row apart. */
#define MAX_PADDED_WIDTH 60
#define MIN_FITTED_WIDTH 12
#define MAX_LINES_IN_ROW 3
#define CUT_MARK "..."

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

static const char *cell_at(const struct grid *grid, size_t column)
{
	return grid->text.data + (column ? grid->ends[column - 1] : 0);
}

static void end_whole_row(struct grid *grid)
{
	for (size_t i = 0; i < grid->cell_count; i++) {
		if (grid->output)
			print_cell(grid, i, cell_at(grid, i));
		else
			grid->widths[i] =
				MAX(grid->widths[i], strnlen(cell_at(grid, i), MAX_PADDED_WIDTH));
	}
}

void grid_fit_widths(size_t *widths, size_t count, size_t room)
{
	size_t used = 0;

	for (size_t i = 0; i < count; i++) {
		widths[i] = MIN(widths[i], MAX(room, MIN_FITTED_WIDTH));
		used += widths[i] + (i ? COLUMN_GAP : 0);
	}
	for (; used > room; used--) {
		size_t *widest = widths;

		for (size_t i = 1; i < count; i++) {
			if (widths[i] >= *widest)
				widest = &widths[i];
		}
		if (*widest <= MIN_FITTED_WIDTH)
			return;
		--*widest;
	}
}

static void fit_text_columns(struct grid *grid)
{
	size_t room = grid->line_width;

	for (size_t i = 0; i < grid->number_columns; i++)
		room -= MIN(grid->widths[i] + COLUMN_GAP, room);
	grid_fit_widths(grid->widths + grid->number_columns,
			grid->cell_count - grid->number_columns, room);
}

static void add_spaces(struct buffer *out, size_t count)
{
	while (count--)
		buffer_add_char(out, ' ');
}

/* Prints as much of the safe text as one line of its column holds, and returns the rest. */
static const char *print_piece(struct grid *grid, size_t column, const char *text,
			       bool is_last_line)
{
	struct buffer *out = &grid->output->buffer;
	size_t width = grid->widths[column], length = text_length_within(text, width);
	bool is_cut = is_last_line && text[length];

	if (is_cut) {
		length = text_length_within(text, width - strlen(CUT_MARK));
	} else if (text[length]) {
		const char *space = memrchr(text, ' ', length + 1);

		if (space && (size_t)(space - text) > length / 2)
			length = space - text;
	}

	size_t padding = width - text_width(text, length) - (is_cut ? strlen(CUT_MARK) : 0);
	bool is_number = column < grid->number_columns;

	add_spaces(out, is_number ? padding : 0);
	buffer_add(out, text, length);
	buffer_add_text(out, is_cut ? CUT_MARK : "");
	add_spaces(out, (is_number ? 0 : padding) + COLUMN_GAP);
	return text + length + (text[length] == ' ');
}

static void print_lines(struct grid *grid, const char **cells, size_t count)
{
	struct buffer *out = &grid->output->buffer;
	bool has_more = true;

	for (int line = 1; has_more && line <= MAX_LINES_IN_ROW; line++) {
		size_t start = out->length;

		has_more = false;
		for (size_t i = 0; i < count; i++) {
			cells[i] = print_piece(grid, i, cells[i], line == MAX_LINES_IN_ROW);
			has_more |= *cells[i] != '\0';
		}
		while (out->length > start && out->data[out->length - 1] == ' ')
			out->length--;
		buffer_add_char(out, '\n');
	}
}

/* Escapes take room too, so the cells are made safe before they are measured. */
static void end_fitted_row(struct grid *grid)
{
	const char *cells[MAX_COLUMNS];
	size_t count = grid->cell_count;

	grid->safe.length = 0;
	for (size_t i = 0; i < count; i++) {
		text_add(&grid->safe, cell_at(grid, i));
		buffer_add_char(&grid->safe, '\0');
	}
	for (size_t i = 0, at = 0; i < count; i++) {
		size_t length = strlen(grid->safe.data + at);

		cells[i] = grid->safe.data + at;
		at += length + 1;
		if (!grid->output)
			grid->widths[i] = MAX(grid->widths[i], text_width(cells[i], length));
	}
	if (grid->output) {
		fit_text_columns(grid);
		print_lines(grid, cells, count);
	}
}

void grid_end_row(struct grid *grid)
{
	if (grid->line_width)
		end_fitted_row(grid);
	else
		end_whole_row(grid);
	grid->cell_count = grid->text.length = 0;
	if (grid->output && output_is_full(grid->output))
		output_flush(grid->output);
}

void grid_deinit(struct grid *grid)
{
	free(grid->text.data);
	free(grid->safe.data);
}
