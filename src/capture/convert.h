/* Turns the records of our BPF programs into raw samples and changes. */
#pragma once

#include "capture/program.h"
#include "event/fields.h"
#include "model/raw.h"

struct converter {
	const struct event_list *events;
	struct raw_event *raw_events; /* one for each of `events` */
	bool stacks_are_chains, has_wakers;
	const struct record *waker; /* the previous record, if it is the next one's waker */
	struct raw_sink *sink;
	struct decoded_fields decoded; /* reused from one record to the next */
};

void converter_init(struct converter *converter, const struct event_list *events,
		    const struct program_options *options, struct raw_sink *sink);
void converter_deinit(struct converter *converter);

void converter_add_record(struct converter *converter, const struct record *record);

/* An allocation's record is a sample of alloc and of leaks, so the caller says of which. */
void converter_add_sample(struct converter *converter, const struct record *record, u32 event);

/* Of a RECORD_REMAP. */
struct change converter_remap_of(const struct record *record);
