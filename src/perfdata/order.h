/*
 * Puts records in time order. perf writes each CPU's buffer in turn, and marks the end of each
 * round. Whatever follows a mark is later than everything before the mark that precedes it.
 */
#pragma once

#include "base/alloc.h"
#include "perfdata/window.h"

/* Beyond this the oldest records go ahead, as they must in a file with no marks. */
#define MAX_WAITING_BYTES (256 * MIB)

struct waiting_record {
	u64 time;
	const struct perf_event_header *record;
	struct chunk *chunk;
};

/* Set the first three members in a zeroed struct. */
struct order {
	struct chunks *chunks;
	int (*deliver)(void *context, const struct perf_event_header *record, u64 time);
	void *context;

	ARRAY(struct waiting_record) waiting, spare;
	u64 latest, latest_at_mark;
};

void order_deinit(struct order *order);

/* These fail if `deliver` does. The first takes a reference to the chunk that holds the record. */
int order_add(struct order *order, const struct waiting_record *record);
int order_end_round(struct order *order);
int order_finish(struct order *order);
