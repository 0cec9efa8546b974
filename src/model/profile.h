/* Samples added up. The tree's first level is the events, so that no two are ever summed. */
#pragma once

#include "model/labels.h"
#include "model/tree.h"

struct profile_event {
	const struct event_label *label; /* NULL until the event has a sample or a loss */
	u32 node;
	u64 samples[SIDE_COUNT], weight[SIDE_COUNT], lost[SIDE_COUNT];
};

struct profile {
	struct labels labels;
	struct tree tree;
	ARRAY(struct profile_event) events; /* by index */
	struct grouping by;
	enum side side; /* that samples are added to */

	u64 first_time, latest_time;
	u64 durations[SIDE_COUNT];
};

void profile_init(struct profile *profile, const struct grouping *by);
void profile_deinit(struct profile *profile);

/* Counts the sample for its event, and returns the event's node. */
u32 profile_count(struct profile *profile, const struct sample *sample);
void profile_count_loss(struct profile *profile, const struct loss *loss);

/* Follows the labels of the `by` keys down from `node`. */
u32 profile_group(struct profile *profile, u32 node, const struct sample *sample,
		  const struct frame *frame, const struct datum *datum);

/*
 * Adds the sample under its event, its groups and its stack. `key` is KEY_SYM or KEY_LOCATION.
 * Returns the leaf.
 */
u32 profile_add_stack(struct profile *profile, const struct sample *sample, enum key key);

/* Sums the tree, and orders each node's children by name. */
void profile_finish_stacks(struct profile *profile);

/*
 * What to multiply the base's weights by, so that they are those of a run as long as the main one.
 */
double profile_base_scale(const struct profile *profile);
