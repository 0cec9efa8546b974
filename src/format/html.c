/* One page that needs no network. This writes the data; the scripts in assets/ do the rest. */
#include "format/assets.h"
#include "format/format.h"
#include "format/hues.h"
#include "model/timeline.h"
#include "model/wait.h"

#define HEAT_MAP_ROWS 512

struct html_state {
	struct timeline stacks, addresses;
	struct timeline
		activity; /* of each thread, exactly; kept once the stacks' cells are merged */
};

static void add_sample(struct format_context *context, const struct sample *sample)
{
	struct html_state *state = context->state;
	struct labels *labels = &context->profile.labels;
	struct cell cell = {
		.what = profile_add_stack(&context->profile, sample),
		.event = sample->event->index,
		.thread = label_of_thread(labels, sample),
		.first = sample_start(sample),
		.last = sample_end(sample),
		.weight = sample->period,
	};

	if (timeline_is_full(&state->stacks) && !state->activity.cells.count)
		timeline_copy_activity(&state->activity, &state->stacks);
	if (state->activity.cells.count)
		timeline_add_activity(&state->activity, cell);
	timeline_add(&state->stacks, cell);
	if (sample->datum.address) {
		cell.what = sample->datum.address;
		cell.note = label_of_text(labels, LABEL_GROUP, sample->datum.region);
		state->addresses.what_limit = HEAT_MAP_ROWS;
		timeline_add(&state->addresses, cell);
	}
}

static void add_string(struct buffer *out, const char *text)
{
	buffer_add_char(out, '"');
	buffer_add_escaped(out, text, strlen(text), ESCAPE_SCRIPT);
	buffer_add_text(out, "\",");
}

static void add_number(struct buffer *out, u64 number)
{
	buffer_add_unsigned(out, number);
	buffer_add_char(out, ',');
}

/* Items end with a comma, which the last must not have. */
static void end_array(struct buffer *out)
{
	out->length -= out->data[out->length - 1] == ',';
	buffer_add_text(out, "],");
}

static void add_labels(struct buffer *out, const struct labels *labels)
{
	buffer_add_text(out, "\"names\":[");
	for (u32 id = 0; id < labels->all.all.count; id++)
		add_string(out, label_name(labels, id));
	end_array(out);
	buffer_add_text(out, "\"kinds\":[");
	for (u32 id = 0; id < labels->all.all.count; id++)
		add_number(out, label_get(labels, id)->kind);
	end_array(out);
	buffer_add_text(out, "\"hues\":[");
	for (u32 id = 0; id < labels->all.all.count; id++)
		add_number(out, hue_of_label(labels, id));
	end_array(out);
}

static void add_events(struct buffer *out, const struct profile *profile)
{
	buffer_add_text(out, "\"events\":[");
	array_for_each(event, &profile->events) {
		if (!event->label)
			continue;
		buffer_add_text(out, "{\"name\":");
		add_string(out, event->label->name);
		buffer_printf(
			out,
			"\"index\":%u,\"isTime\":%d,\"isOffCpu\":%d,\"isCall\":%d,\"isMemory\":%d,\"samples\":%lu,\"lost\":%lu},",
			event->label->index, event->label->unit == UNIT_NS,
			event->label->is_off_cpu, event->label->is_call, event->is_memory,
			event->samples[SIDE_MAIN], event->lost[SIDE_MAIN]);
	}
	end_array(out);
}

/* Each cell is eight numbers. Times become buckets of `clock`, counted from its first. */
static void add_cells(struct buffer *out, const char *key, const struct timeline *timeline,
		      const struct timeline *clock)
{
	u64 origin = clock->earliest >> clock->time_shift,
	    coarser = clock->time_shift - timeline->time_shift;

	buffer_printf(out, "\"%s\":[", key);
	array_for_each(cell, &timeline->cells) {
		const u64 numbers[] = { cell->what,
					cell->event,
					cell->thread,
					(cell->first >> coarser) - origin,
					(cell->last >> coarser) - origin,
					cell->weight,
					cell->note,
					cell->is_merged };

		for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
			add_number(out, numbers[i]);
	}
	end_array(out);
}

static void add_data(struct format_context *context)
{
	const struct html_state *state = context->state;
	const struct timeline *clock = &state->stacks;
	struct buffer *out = context->out;

	buffer_add_char(out, '{');
	add_labels(out, &context->profile.labels);
	add_events(out, &context->profile);
	buffer_add_text(out, "\"nodes\":[");
	array_for_each(node, &context->profile.tree.nodes) {
		add_number(out, node->parent);
		add_number(out, node->label);
	}
	end_array(out);
	add_cells(out, "stacks", &state->stacks, clock);
	add_cells(out, "activity", &state->activity, clock);
	add_cells(out, "addresses", &state->addresses, clock);
	buffer_printf(out, "\"addressShift\":%u,\"bucketNs\":%lu,\"buckets\":%lu,\"startMs\":%lu}",
		      state->addresses.what_shift, (u64)1 << clock->time_shift,
		      (clock->latest >> clock->time_shift) -
			      (clock->earliest >> clock->time_shift) + 1,
		      clock->earliest / NS_PER_MS);
}

/* The page has a comment wherever something goes: the style, the data and the scripts, in order. */
static void finish(struct format_context *context)
{
	static const char placeholder[] = "/* filled in */";
	const char *rest = asset_page_html, *next;

	for (int part = 0; (next = strstr(rest, placeholder));
	     rest = next + strlen(placeholder), part++) {
		buffer_add(context->out, rest, next - rest);
		if (part == 1)
			add_data(context);
		else
			buffer_add_text(context->out, part ? asset_page_js : asset_page_css);
	}
	buffer_add_text(context->out, rest);
}

static void deinit(void *pointer)
{
	struct html_state *state = pointer;

	timeline_deinit(&state->stacks);
	timeline_deinit(&state->addresses);
	timeline_deinit(&state->activity);
}

const struct format html_format = { .name = "html",
				    .extensions = "|html|htm|",
				    .needs_stacks = true,
				    .state_size = sizeof(struct html_state),
				    .sample = add_sample,
				    .finish = finish,
				    .deinit = deinit };
