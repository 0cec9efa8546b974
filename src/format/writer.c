#include "format/writer.h"

#include "base/log.h"
#include "base/suggest.h"
#include "format/json.h"
#include "format/text.h"

static const struct format *const formats[] = { &json_format, &text_format };

const struct format *format_by_name(const char *name)
{
	struct suggestions near = { .typed = name };

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (streq(name, formats[i]->name))
			return formats[i];
		suggest_offer(&near, formats[i]->name);
	}
	log_note("unknown format '%s': %s", name,
		 suggest_text(&near, "use json, text, perf, table, folded, svg, html or pprof"));
	return NULL;
}

const struct format *format_for_path(const char *path)
{
	if (!path || streq(path, "-"))
		return isatty(STDOUT_FILENO) ? &text_format : &json_format;

	AUTO_FREE char *name =
		xstrndup(path, strlen(path) - (has_suffix(path, ".gz") ? strlen(".gz") : 0));
	AUTO_FREE char *extension =
		xasprintf("|%s|", strrchr(name, '.') ? strrchr(name, '.') + 1 : "");

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (strcasestr(formats[i]->extensions, extension))
			return formats[i];
	}
	return &json_format;
}

void writer_flush(struct writer *writer)
{
	size_t written = output_flush(&writer->output);

	for (size_t i = writer->buffered.count; i-- && writer->buffered.items[i].end > written;) {
		while (writer->unwritten.count <= writer->buffered.items[i].event)
			array_push(&writer->unwritten, 0);
		writer->unwritten.items[writer->buffered.items[i].event]++;
	}
	writer->buffered.count = 0;
}

static void write_sample(struct sink *sink, const struct sample *sample)
{
	struct writer *writer = (struct writer *)sink;

	writer->format->sample(writer->state, &writer->output.buffer, sample);
	array_push(&writer->buffered,
		   (struct buffered_sample){ writer->output.buffer.length, sample->event->index });
	if (output_is_full(&writer->output))
		writer_flush(writer);
}

static void write_loss(struct sink *sink, const struct loss *loss)
{
	struct writer *writer = (struct writer *)sink;

	writer->format->loss(writer->state, &writer->output.buffer, loss);
}

int writer_open(struct writer *writer, const struct writer_options *options)
{
	const struct format *format = options->format;

	*writer = (struct writer){ .sink = { write_sample, write_loss },
				   .format = format,
				   .state = xcalloc(1, format->state_size) };
	return output_open(&writer->output, options->path,
			   format->is_compressed ||
				   (options->path && has_suffix(options->path, ".gz")));
}

int writer_start(struct writer *writer)
{
	return output_start(&writer->output);
}

int writer_finish(struct writer *writer)
{
	writer_flush(writer);
	return output_close(&writer->output);
}

void writer_deinit(struct writer *writer)
{
	if (!writer->format)
		return;
	output_discard(&writer->output);
	if (writer->format->deinit)
		writer->format->deinit(writer->state);
	free(writer->state);
	free(writer->buffered.items);
	free(writer->unwritten.items);
}
