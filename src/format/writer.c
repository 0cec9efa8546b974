#include "format/writer.h"

#include "base/reach.h"

static void count_unwritten(struct writer *writer, u32 event, u64 samples)
{
	*array_reach(&writer->unwritten, event) += samples;
}

void writer_flush(struct writer *writer)
{
	size_t written = output_flush(&writer->output);

	for (size_t i = writer->buffered.count; i-- && writer->buffered.items[i].end > written;)
		count_unwritten(writer, writer->buffered.items[i].event, 1);
	writer->buffered.count = 0;
	writer->sink.is_closed = writer->output.error;
}

static void write_sample(struct sink *sink, const struct sample *sample)
{
	struct writer *writer = (struct writer *)sink;

	if (!writer->options.format->is_verbatim)
		sample = blame_own_leaf(sample, &writer->blamed);
	writer->options.format->sample(&writer->context, sample);
	if (writer->options.format->finish)
		return;
	array_push(&writer->buffered,
		   (struct buffered_sample){ writer->output.buffer.length, sample->event->index });
	if (output_is_full(&writer->output))
		writer_flush(writer);
}

static void write_loss(struct sink *sink, const struct loss *loss)
{
	struct writer *writer = (struct writer *)sink;

	profile_count_loss(&writer->context.profile, loss);
	if (writer->options.format->loss)
		writer->options.format->loss(&writer->context, loss);
}

static int open_window(struct writer *writer)
{
	const struct writer_options *options = &writer->options;
	const struct format *format = options->format;
	const struct output_options output = {
		.path = options->path,
		.is_compressed = format->is_compressed,
		.appears_whole = format->finish || options->appears_whole,
	};

	writer->context = (struct format_context){
		.is_diff = options->is_diff,
		.is_terminal = !options->path && isatty(STDOUT_FILENO),
		.output = &writer->output,
		.out = &writer->output.buffer,
		.state = xcalloc(1, format->state_size),
	};
	profile_init(&writer->context.profile, options->by);
	writer->context.profile.scale = options->scale;
	if (format->start)
		format->start(&writer->context);
	return output_open(&writer->output, &output);
}

static void free_window(struct writer *writer)
{
	output_discard(&writer->output);
	if (writer->options.format->deinit)
		writer->options.format->deinit(writer->context.state);
	profile_deinit(&writer->context.profile);
	free(writer->context.state);
}

int writer_open(struct writer *writer, const struct writer_options *options)
{
	*writer = (struct writer){ .sink = { .sample = write_sample, .loss = write_loss },
				   .options = *options };
	return open_window(writer);
}

int writer_start(struct writer *writer)
{
	return output_start(&writer->output);
}

void writer_choose_side(struct writer *writer, enum side side)
{
	writer->context.profile.side = side;
}

void writer_set_span(struct writer *writer, u64 start_time, u64 duration)
{
	writer->context.profile.start_time = start_time;
	writer->context.profile.end_time = start_time + duration;
}

int writer_finish(struct writer *writer)
{
	if (writer->options.format->finish)
		writer->options.format->finish(&writer->context);
	writer_flush(writer);

	int result = output_close(&writer->output);

	array_for_each(event, &writer->context.profile.events) {
		if (event->label && writer->output.error)
			count_unwritten(writer, event->label->index, event->samples[SIDE_MAIN]);
	}
	return result;
}

int writer_next_window(struct writer *writer, const char *path)
{
	int result = writer_finish(writer);

	free_window(writer);
	writer->options.path = path;
	writer->sink.is_closed = open_window(writer) || writer_start(writer);
	if (writer->sink.is_closed)
		output_abandon(&writer->output);
	return writer->sink.is_closed ? -1 : result;
}

void writer_deinit(struct writer *writer)
{
	if (!writer->options.format)
		return;
	free_window(writer);
	free(writer->blamed.stack.items);
	free(writer->buffered.items);
	free(writer->unwritten.items);
}
