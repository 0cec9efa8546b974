/* How long calls or waits took: a distribution in bounded memory, and small while it has few. */
#pragma once

#include "model/sample.h"

/* Zeroed, it is empty. Counts have fractions, since a sampled wait stands for others. */
struct lengths {
	struct length_bin *bins; /* only those in use, shortest first */
	u32 bin_count;
	u64 longest;
};

/* The sample's event must have lengths. */
void lengths_add(struct lengths *lengths, const struct sample *sample);
void lengths_deinit(struct lengths *lengths);

double lengths_count(const struct lengths *lengths);

/* The least length that `percent` of them do not exceed, to within 0.8%; 0 if there are none. */
u64 lengths_percentile(const struct lengths *lengths, u32 percent);

/* Octave 0 holds the length 0, and octave N those from 2^(N-1) up to 2^N. */
#define LENGTH_OCTAVES 65

void lengths_by_octave(const struct lengths *lengths, double counts[LENGTH_OCTAVES]);
