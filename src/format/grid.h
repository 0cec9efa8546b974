/* Cells of text, printed in columns. */
#pragma once

#include "base/alloc.h"
#include "base/buffer.h"

#define MAX_COLUMNS 32

/* Zeroed, it is empty. Add a cell's text to `text`, and then end the cell. */
struct grid {
	struct buffer text;
	ARRAY(size_t) ends;
	size_t columns;	       /* set by the first row */
	size_t number_columns; /* these come first, and are aligned to the right */
};

void grid_end_cell(struct grid *grid);
void grid_add_cell(struct grid *grid, const char *text);
void grid_end_row(struct grid *grid);

/* Prints the grid, safe for a terminal, and leaves it empty. */
void grid_print(struct grid *grid, struct buffer *out);
