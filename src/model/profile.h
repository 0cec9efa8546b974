/*
 * Samples added up. The tree's first level is the events, so that no two are summed, unless they
 * are calls and the format gathers them.
 */
#pragma once

#include "model/grouping.h"
#include "model/labels.h"
#include "model/tree.h"

struct profile_event {
	const struct event_label *label; /* NULL until the event has a sample or a loss */
	u32 node;
	u64 samples[SIDE_COUNT], weight[SIDE_COUNT], lost[SIDE_COUNT];
	bool is_memory; /* its samples are loads or stores */
};

/* What a comparison multiplies the base's weights by. Zeroed, they stay as recorded. */
struct base_scale {
	bool to_total; /* so that each event's total is the main one's */
	double factor;
};

struct profile {
	struct labels labels;
	struct tree tree;
	ARRAY(struct profile_event) events; /* by index */
	struct grouping by;
	enum side side; /* that samples are added to */

	/* A wildcard makes hundreds of call events, which read best as one section of a report. */
	bool gathers_calls;	    /* set it before the first sample */
	struct profile_event calls; /* their sum, with the label and node of a lone one */
	u32 calls_node;		    /* the parent of their nodes */
	u32 first_call;		    /* the least of their indexes */

	struct base_scale scale;
	u64 start_time, end_time; /* of the run, or else of its samples; 0 if unknown */
};

/* `by` may be NULL. */
void profile_init(struct profile *profile, const struct grouping *by);
void profile_deinit(struct profile *profile);

/* Counts the sample for its event, and returns the event's node. */
u32 profile_count(struct profile *profile, const struct sample *sample);
void profile_count_loss(struct profile *profile, const struct loss *loss);

/* The index of the first event in the section that this one belongs to. */
u32 profile_section_index(const struct profile *profile, u32 event);

/* The sums of the section that begins at this one of `events`, or NULL if none does. */
const struct profile_event *profile_section_at(const struct profile *profile,
					       const struct profile_event *event);

/* Follows the sample's stack down from `node`. A wait's ends in its state. */
u32 profile_descend(struct profile *profile, u32 node, const struct sample *sample,
		    enum frame_label which);

/* Adds the sample under its event, its groups, its functions and its waker. Returns the leaf. */
u32 profile_add_stack(struct profile *profile, const struct sample *sample);

/* Sums the tree, and orders each node's children by name. */
void profile_finish_stacks(struct profile *profile);

/* What to multiply the event's weights in the base by. */
double profile_base_scale(const struct profile *profile, const struct profile_event *event);
