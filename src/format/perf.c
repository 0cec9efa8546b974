/* The text of `perf script`, for the Firefox Profiler, speedscope and stackcollapse-perf.pl. */
#include "format/format.h"
#include "format/text.h"

static void add_frame(struct buffer *out, const struct frame *frame)
{
	const struct place *place = frame->place;
	const char *dso = place->dso ?: "[unknown]";

	buffer_add_hex(out, frame->ip);
	buffer_add_char(out, ' ');
	if (place->sym || !place->func)
		text_add(out, place->sym ?: "[unknown]");
	else
		buffer_printf(out, "[unknown@%#lx]", place->func);
	buffer_add_text(out, " (");
	text_add(out, streq(dso, "[kernel]") ? "[kernel.kallsyms]" : dso);
	buffer_add_text(out, ")\n");
}

static void write_sample(struct format_context *context, const struct sample *sample)
{
	struct buffer *out = context->out;

	/* Readers take a leading space for a frame, and a leading # for a comment. */
	if (strchr(" #", sample->comm[0]))
		buffer_add_char(out, '_');
	text_add(out, sample->comm);
	buffer_printf(out, " %u/%u [%03u] ", sample->pid, sample->tid, sample->cpu);
	buffer_add_seconds(out, sample->time);
	buffer_add_text(out, ": ");
	buffer_add_unsigned(out, sample->period);
	buffer_add_char(out, ' ');
	text_add(out, sample->event->name);
	buffer_add_char(out, ':');
	text_add_fields(out, sample);
	buffer_add_text(out, " \n");
	for (u32 i = 0; i < MAX(sample->depth, 1); i++) {
		buffer_add_char(out, '\t');
		add_frame(out, sample->depth ? &sample->stack[i] : &sample->leaf);
	}
	buffer_add_char(out, '\n');
}

const struct format perf_format = {
	.name = "perf", .extensions = "|perf|", .needs_stacks = true, .sample = write_sample
};
