/* What a table's row says about its memory accesses, beyond their weight. */
#pragma once

#include "format/grid.h"
#include "model/labels.h"

#define MAX_TALLIED 8

/* A few of the commonest labels, with their weights. */
struct tally {
	struct tally_entry {
		u32 label;
		u64 weight;
		u64 offsets; /* a bit for each byte of a cache line */
	} entries[MAX_TALLIED];
	u32 count;
	bool has_more;
};

/* Zeroed, it is empty. */
struct accesses {
	u32 what; /* the label of the variable or the region, plus one */
	struct tally threads, levels;
	u32 *latencies; /* a histogram, made with the first one */
};

struct access_columns {
	bool sharing, hardware;
};

void accesses_add(struct accesses *accesses, struct labels *labels, const struct sample *sample,
		  struct access_columns columns);
void accesses_destroy(void *accesses);

void accesses_add_headings(struct grid *grid, struct access_columns columns);

/* `accesses` may be NULL. */
void accesses_add_cells(struct grid *grid, const struct accesses *accesses,
			const struct labels *labels, struct access_columns columns);
