/* What a table's rows say about their memory accesses, beyond their weight. */
#pragma once

#include "format/grid.h"
#include "format/tally.h"
#include "model/labels.h"

/* Each is a tally. */
struct row_accesses {
	u32 data, threads, levels, latencies;
};

/* Zeroed, it is empty. */
struct accesses {
	ARRAY(struct row_accesses) rows;
	struct tallies tallies;
};

struct access_columns {
	bool sharing, hardware;
};

void accesses_add(struct accesses *accesses, u32 row, struct labels *labels,
		  const struct sample *sample, struct access_columns columns);
void accesses_deinit(struct accesses *accesses);

void accesses_add_headings(struct grid *grid, struct access_columns columns);
void accesses_add_cells(struct grid *grid, const struct accesses *accesses, u32 row,
			const struct labels *labels, struct access_columns columns);
