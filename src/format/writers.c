#include "format/writers.h"

#include <errno.h>

static void write_sample(struct sink *sink, const struct sample *sample)
{
	bool is_closed = true;

	array_for_each(writer, &((struct writers *)sink)->all) {
		writer->sink.sample(&writer->sink, sample);
		is_closed &= writer->sink.is_closed;
	}
	sink->is_closed = is_closed;
}

static void write_loss(struct sink *sink, const struct loss *loss)
{
	array_for_each(writer, &((struct writers *)sink)->all)
		writer->sink.loss(&writer->sink, loss);
}

int writers_open(struct writers *writers, const struct writer_options *options, size_t count)
{
	*writers = (struct writers){ .sink = { .sample = write_sample, .loss = write_loss } };
	/* An open writer must not move. */
	array_reserve(&writers->all, count);
	for (size_t i = 0; i < count; i++) {
		if (writer_open(&writers->all.items[writers->all.count++], &options[i]))
			return -1;
	}
	return 0;
}

int writers_start(struct writers *writers)
{
	array_for_each(writer, &writers->all) {
		if (writer_start(writer))
			return -1;
	}
	return 0;
}

void writers_flush(struct writers *writers)
{
	array_for_each(writer, &writers->all)
		writer_flush(writer);
}

void writers_choose_side(struct writers *writers, enum side side)
{
	array_for_each(writer, &writers->all)
		writer_choose_side(writer, side);
}

void writers_set_span(struct writers *writers, u64 start_time, u64 duration)
{
	array_for_each(writer, &writers->all)
		writer_set_span(writer, start_time, duration);
}

/* One that fails does not cost the others. */
int writers_finish(struct writers *writers)
{
	int result = 0;

	array_for_each(writer, &writers->all) {
		if (writer_finish(writer))
			result = -1;
	}
	return result;
}

void writers_deinit(struct writers *writers)
{
	array_for_each(writer, &writers->all)
		writer_deinit(writer);
	free(writers->all.items);
}

bool writers_have_ended(struct writers *writers)
{
	bool have_ended = true;

	array_for_each(writer, &writers->all)
		have_ended &= output_has_ended(&writer->output);
	return have_ended;
}

struct unwritten writers_unwritten(const struct writers *writers, u32 event)
{
	u64 failed = 0, nowhere = UINT64_MAX;

	array_for_each(writer, &writers->all) {
		u64 count = event < writer->unwritten.count ? writer->unwritten.items[event] : 0;

		nowhere = MIN(nowhere, count);
		if (writer->output.error != EPIPE)
			failed = MAX(failed, count);
	}
	return (struct unwritten){ .failed = failed, .unwanted = nowhere - MIN(nowhere, failed) };
}
