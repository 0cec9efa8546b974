/* What a table's rows say about their memory accesses, beyond their weight. */
#pragma once

#include "format/grid.h"
#include "format/rows.h"
#include "format/tally.h"

/* What one sample did. Each is 0 if unknown, and otherwise its value plus one. */
struct access {
	u32 data, member, thread, level; /* labels */
	u32 offset;			 /* within the cache line */
	u32 latency;			 /* a bucket */
};

/* Each is a tally. */
struct row_tallies {
	u32 data, members, threads, levels, latencies;
};

/*
 * Zeroed, it is empty. Among many rows, most have samples that are all alike, often just one. Such
 * a row only names that access, and has no tallies.
 */
struct accesses {
	ARRAY(u32) rows; /* 0 for no access; else a number in `alike` plus one, or in `varied` */
	struct pool alike;
	ARRAY(struct row_tallies) varied;
	struct tallies tallies;
};

struct access_columns {
	bool sharing, members, hardware;
};

struct access access_of(struct labels *labels, const struct sample *sample, bool with_sharing);

/* `before` is what the row had without this sample. Every sample of a row must be added. */
void accesses_add(struct accesses *accesses, u32 row, struct row_sum before,
		  const struct access *access, u64 weight);
void accesses_deinit(struct accesses *accesses);

void accesses_add_headings(struct grid *grid, struct access_columns columns);
void accesses_add_cells(struct grid *grid, const struct accesses *accesses, u32 row,
			struct row_sum sum, const struct labels *labels,
			struct access_columns columns);
