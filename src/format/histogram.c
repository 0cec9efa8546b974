/* The lengths of calls and waits, drawn as bars for each combination of the --by keys. */
#include <math.h>

#include "base/log.h"
#include "format/format.h"
#include "format/sums.h"
#include "format/text.h"

#define BAR_COLUMNS 40
#define TERMINAL_HISTOGRAMS 10

static void start(struct format_context *context)
{
	struct sums *sums = context->state;

	context->profile.gathers_calls = true;
	sums_init(sums, &context->profile, false);
	sums->wants_totals = sums->wants_next_runs = false;
}

static void add_sample(struct format_context *context, const struct sample *sample)
{
	if (event_has_lengths(sample->event))
		sums_add(context->state, &context->profile, sample);
	else
		profile_count(&context->profile, sample);
}

static int compare_rows(const void *left, const void *right, void *pointer)
{
	const struct format_context *context = pointer;
	const struct sums *sums = context->state;
	u32 a = *(const u32 *)left, b = *(const u32 *)right;
	int order = COMPARE(profile_section_index(&context->profile, rows_event(&sums->rows, a)),
			    profile_section_index(&context->profile, rows_event(&sums->rows, b)));

	if (!order)
		order = COMPARE(sums_own(sums, b).weight, sums_own(sums, a).weight);
	return order ?: COMPARE(a, b);
}

/* "off-cpu  state=io  comm=db" */
static void add_title(const struct format_context *context, u32 row)
{
	const struct rows *rows = &((const struct sums *)context->state)->rows;
	const struct profile *profile = &context->profile;
	u32 state = rows_state(rows, row);
	struct buffer title = {};

	buffer_add_text(&title, profile->events.items[rows_event(rows, row)].label->name);
	if (state)
		buffer_printf(&title, "  state=%s", label_name(&profile->labels, state - 1));
	for (size_t i = 0; i < rows->width; i++) {
		if (streq(profile->by.keys[i].name, "event"))
			continue;
		buffer_printf(&title, "  %s=", profile->by.keys[i].name);
		group_spell(&title, &profile->labels, rows_group(rows, row, i));
	}
	text_add(context->out, buffer_text(&title));
	buffer_add_char(context->out, '\n');
	free(title.data);
}

static void add_figure(struct buffer *out, const char *name, u64 length)
{
	buffer_printf(out, ", %s ", name);
	text_add_length(out, (double)length);
}

static void add_figures(struct buffer *out, const struct lengths *lengths, u64 total)
{
	buffer_printf(out, "count %.0f", lengths_count(lengths));
	add_figure(out, "total", total);
	add_figure(out, "p50", lengths_percentile(lengths, 50));
	add_figure(out, "p99", lengths_percentile(lengths, 99));
	add_figure(out, "max", lengths->longest);
	buffer_add_char(out, '\n');
}

static void add_octave_start(struct buffer *out, int octave)
{
	struct buffer length = {};

	text_add_length(&length, octave ? ldexp(1, octave - 1) : 0);
	buffer_printf(out, "%10s", buffer_text(&length));
	free(length.data);
}

/* A bar is rounded up, since the rare slow call is what the reader is looking for. */
static void add_bars(struct buffer *out, const struct lengths *lengths)
{
	double counts[LENGTH_OCTAVES], most = 0;
	int first = LENGTH_OCTAVES, last = 0;

	lengths_by_octave(lengths, counts);
	for (int octave = 0; octave < LENGTH_OCTAVES; octave++) {
		if (!counts[octave])
			continue;
		first = MIN(first, octave);
		last = octave;
		most = MAX(most, counts[octave]);
	}
	for (int octave = first; octave <= last; octave++) {
		add_octave_start(out, octave);
		buffer_add_text(out, " to");
		add_octave_start(out, octave + 1);
		buffer_printf(out, " %10.0f |", counts[octave]);
		for (int column = 0; column < counts[octave] / most * BAR_COLUMNS; column++)
			buffer_add_char(out, '#');
		buffer_add_char(out, '\n');
	}
}

static void add_histogram(const struct format_context *context, u32 row)
{
	const struct lengths *lengths = sums_lengths(context->state, SIDE_MAIN, row);

	add_title(context, row);
	add_figures(context->out, lengths, sums_own(context->state, row).weight);
	add_bars(context->out, lengths);
	if (output_is_full(context->output))
		output_flush(context->output);
}

static void tell_what_is_missing(const struct format_context *context)
{
	array_for_each(event, &context->profile.events) {
		if (event->label && !event_has_lengths(event->label)) {
			log_note("%s has no lengths, so it has no histogram", event->label->name);
		} else if (event->lost[SIDE_MAIN]) {
			text_add_event_total(context->out, event, ESCAPE_TERMINAL);
			buffer_add_text(context->out, "\n\n");
		}
	}
}

static void finish(struct format_context *context)
{
	struct rows *rows = &((struct sums *)context->state)->rows;
	AUTO_FREE u32 *order = rows_sorted(rows, compare_rows, context);
	u32 shown = context->is_terminal ? MIN(rows->count, TERMINAL_HISTOGRAMS) : rows->count;

	tell_what_is_missing(context);
	for (u32 i = 0; i < shown; i++) {
		buffer_add_text(context->out, i ? "\n" : "");
		add_histogram(context, order[i]);
	}
	if (shown < rows->count)
		buffer_printf(context->out, "\n(%u more; a pipe or a file gets them all)\n",
			      rows->count - shown);
}

static void deinit(void *sums)
{
	sums_deinit(sums);
}

const struct format histogram_format = { .name = "histogram",
					 .extensions = "|hist|",
					 .needs_lengths = true,
					 .takes_totals = true,
					 .state_size = sizeof(struct sums),
					 .start = start,
					 .sample = add_sample,
					 .finish = finish,
					 .deinit = deinit };
