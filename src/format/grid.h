/*
 * Cells of text, printed in columns. The rows are given twice, first to be measured and then to be
 * printed, so that only one is ever held.
 */
#pragma once

#include "base/output.h"

#define MAX_COLUMNS 32
#define COLUMN_GAP 2

/* Zeroed, it measures. Add a cell's text to `text`, and then end the cell. */
struct grid {
	struct output *output; /* once it is set, rows are printed, safe for a terminal */
	size_t number_columns; /* these come first, and are aligned to the right */
	size_t line_width; /* unless it is 0, long cells are wrapped and cut so that rows fit it */
	struct buffer text, safe;
	size_t cell_count, ends[MAX_COLUMNS], widths[MAX_COLUMNS];
};

void grid_end_cell(struct grid *grid);
void grid_add_cell(struct grid *grid, const char *text);
void grid_end_row(struct grid *grid);
void grid_deinit(struct grid *grid);

/* Narrows the widest columns until all fit in `room` with their gaps, or none can be narrower. */
void grid_fit_widths(size_t *widths, size_t count, size_t room);
