/* The cells of a table that describe the lengths of calls and waits. */
#pragma once

#include "format/grid.h"
#include "model/lengths.h"

/* A narrow table has neither p50 nor the maximum. */
void length_cells_add_headings(struct grid *grid, bool is_narrow);
void length_cells_add(struct grid *grid, const struct lengths *lengths, u64 total, bool is_narrow);

void length_cells_add_compared_headings(struct grid *grid);
void length_cells_add_compared(struct grid *grid, const struct lengths *before,
			       const struct lengths *after);
