#include "model/lengths.h"

#include "base/alloc.h"
#include "model/wait.h"

/*
 * A bin holds the lengths that begin with the same bits, which makes 64 bins to an octave and
 * 3,776 in all. The kernel's bins keep one bit more, so each of them lies within one of these.
 */
#define KEPT_BITS 7

struct length_bin {
	u64 least;
	double count;
};

static u32 octave_of(u64 length)
{
	return length ? 64 - __builtin_clzl(length) : 0;
}

static u64 bin_width(u64 length)
{
	return (u64)1 << (MAX(octave_of(length), KEPT_BITS) - KEPT_BITS);
}

static struct length_bin *bin_of(struct lengths *lengths, u64 length)
{
	u64 least = length & -bin_width(length);
	u32 count = lengths->bin_count, at = 0;

	for (u32 end = count; at < end;) {
		u32 middle = (at + end) / 2;

		if (lengths->bins[middle].least == least)
			return &lengths->bins[middle];
		if (lengths->bins[middle].least < least)
			at = middle + 1;
		else
			end = middle;
	}
	/* The capacity is the next power of two, so that a row need not store it. */
	if (powerof2(count))
		lengths->bins = xrealloc(lengths->bins, MAX(2 * count, 1) * sizeof(*lengths->bins));
	memmove(lengths->bins + at + 1, lengths->bins + at, (count - at) * sizeof(*lengths->bins));
	lengths->bin_count++;
	lengths->bins[at] = (struct length_bin){ .least = least };
	return &lengths->bins[at];
}

void lengths_add(struct lengths *lengths, const struct sample *sample)
{
	u64 length = sample_length(sample);
	double count = length ? (double)sample->period / (double)length : 1;

	bin_of(lengths, length)->count += sample->count ? (double)sample->count : count;
	lengths->longest = MAX(lengths->longest, MAX(length, sample->longest));
}

void lengths_deinit(struct lengths *lengths)
{
	free(lengths->bins);
}

double lengths_count(const struct lengths *lengths)
{
	double count = 0;

	for (u32 i = 0; i < lengths->bin_count; i++)
		count += lengths->bins[i].count;
	return count;
}

u64 lengths_percentile(const struct lengths *lengths, u32 percent)
{
	double count = lengths_count(lengths), rank = count * percent / 100, reached = 0;

	/* The last one's length is known exactly. */
	if (rank > count - 1)
		return lengths->longest;
	for (u32 i = 0; i < lengths->bin_count; i++) {
		const struct length_bin *bin = &lengths->bins[i];

		reached += bin->count;
		if (reached >= rank)
			return MIN(bin->least + bin_width(bin->least) / 2, lengths->longest);
	}
	return lengths->longest;
}

void lengths_by_octave(const struct lengths *lengths, double counts[LENGTH_OCTAVES])
{
	memset(counts, 0, LENGTH_OCTAVES * sizeof(*counts));
	for (u32 i = 0; i < lengths->bin_count; i++)
		counts[octave_of(lengths->bins[i].least)] += lengths->bins[i].count;
}
