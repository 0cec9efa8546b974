/* Lines for people to read. */
#include "format/text.h"

#include <ctype.h>

#include "format/format.h"
#include "model/spell.h"
#include "model/wait.h"

#define COMM_COLUMNS 15

struct text_state {
	time_t second;
	char clock[16];
	ARRAY(const struct key *) details;
	struct buffer scratch, value;
};

void text_add(struct buffer *out, const char *untrusted)
{
	buffer_add_escaped(out, untrusted, strlen(untrusted), ESCAPE_TERMINAL);
}

static bool starts_character(char byte)
{
	return (byte & 0xc0) != 0x80;
}

size_t text_width(const char *text, size_t length)
{
	size_t width = 0;

	for (size_t i = 0; i < length; i++)
		width += starts_character(text[i]);
	return width;
}

size_t text_length_within(const char *text, size_t columns)
{
	size_t length = 0;

	for (size_t used = 0; text[length]; length++) {
		used += starts_character(text[length]);
		if (used > columns)
			break;
	}
	return length;
}

void text_add_padded(struct buffer *out, const char *untrusted, size_t columns)
{
	size_t start = out->length, used = 0;

	text_add(out, untrusted);
	for (size_t i = start; i < out->length && used < columns; i++)
		used += starts_character(out->data[i]);
	if (used < columns) {
		memset(buffer_reserve(out, columns - used), ' ', columns - used);
		out->length += columns - used;
	}
}

void text_add_heading(struct buffer *out, const char *name)
{
	for (; *name; name++)
		buffer_add_char(out, (char)toupper((u8)*name));
}

static void add_with_commas(struct buffer *out, u64 count)
{
	if (count < 1000) {
		buffer_add_unsigned(out, count);
		return;
	}
	add_with_commas(out, count / 1000);
	buffer_printf(out, ",%03lu", count % 1000);
}

void text_add_amount(struct buffer *out, double amount, enum unit unit)
{
	if (unit != UNIT_NS)
		add_with_commas(out, amount < 0x1p64 ? (u64)(amount + 0.5) : UINT64_MAX);
	else if (amount < NS_PER_SEC)
		buffer_printf(out, "%.*f ms", amount < NS_PER_MS && amount ? 3 : 1,
			      amount / NS_PER_MS);
	else
		buffer_printf(out, "%.3f s", amount / NS_PER_SEC);
}

void text_add_length(struct buffer *out, double ns)
{
	if (ns < NS_PER_US)
		buffer_printf(out, "%.0f ns", ns);
	else if (ns < NS_PER_MS)
		buffer_printf(out, "%.*f us", ns < 10 * NS_PER_US ? 2 : 1, ns / NS_PER_US);
	else if (ns < NS_PER_SEC)
		buffer_printf(out, "%.*f ms", ns < 10 * NS_PER_MS ? 2 : 1, ns / NS_PER_MS);
	else
		buffer_printf(out, "%.3f s", ns / NS_PER_SEC);
}

static void add_total(struct buffer *out, const struct profile_event *event, enum side side)
{
	text_add_amount(out, (double)event->weight[side], event->label->unit);
	buffer_printf(out, " in %lu sample%s", event->samples[side],
		      event->samples[side] == 1 ? "" : "s");
}

void text_add_event_total(struct buffer *out, const struct profile_event *event,
			  enum escape_style style)
{
	buffer_add_escaped(out, event->label->name, strlen(event->label->name), style);
	buffer_add_text(out, ": ");
	add_total(out, event, SIDE_MAIN);
	if (event->lost[SIDE_MAIN])
		buffer_printf(out, "; %lu more were lost", event->lost[SIDE_MAIN]);
}

void text_add_base_total(struct buffer *out, const struct profile *profile,
			 const struct profile_event *event)
{
	double scale = profile_base_scale(profile, event);

	buffer_add_text(out, "; the base has ");
	add_total(out, event, SIDE_BASE);
	if (event->lost[SIDE_BASE])
		buffer_printf(out, " and lost %lu", event->lost[SIDE_BASE]);
	if (scale != 1)
		buffer_printf(out, ", and is scaled by %.4g", scale);
}

void text_add_change(struct buffer *out, double before, double after)
{
	if (!before && after)
		buffer_add_text(out, "new");
	else if (before && !after)
		buffer_add_text(out, "gone");
	else
		buffer_printf(out, "%+.1f%%", before ? 100 * (after / before - 1) : 0);
}

static void add_address(struct buffer *out, u64 address)
{
	buffer_add_text(out, "0x");
	buffer_add_hex(out, address);
}

static void add_time(struct text_state *state, struct buffer *out, u64 time)
{
	time_t second = (time_t)(time / NS_PER_SEC);
	struct tm local;

	if ((second != state->second || !state->clock[0]) && localtime_r(&second, &local))
		strftime(state->clock, sizeof(state->clock), "%T", &local);
	state->second = second;
	buffer_add_text(out, state->clock);
	buffer_add_microseconds(out, time);
}

static void add_frame(struct buffer *out, const struct frame *frame)
{
	const struct place *place = frame->place;

	if (place->sym)
		text_add(out, place->sym);
	else
		add_address(out, place->has_off ? place->off : frame->ip);
	buffer_add_text(out, " (");
	text_add(out, place->dso ? basename(place->dso) : "unknown");
	buffer_add_char(out, ')');
	if (place->file) {
		buffer_add_char(out, ' ');
		text_add(out, place->file);
		buffer_add_char(out, ':');
		buffer_add_unsigned(out, place->line);
	}
	if (frame->inlined)
		buffer_add_text(out, " (inlined)");
}

static void add_field(struct text_state *state, struct buffer *out, const char *name,
		      const struct field *field)
{
	buffer_add_char(out, ' ');
	text_add(out, name);
	buffer_add_char(out, '=');
	if (field->type == FIELD_SIGNED) {
		buffer_add_signed(out, (s64)field->number);
	} else if (field->type == FIELD_UNSIGNED) {
		buffer_add_unsigned(out, field->number);
	} else {
		state->value.length = 0;
		spell_field(&state->value, field);
		text_add(out, buffer_text(&state->value));
	}
}

static void add_pair(struct buffer *out, const char *key, const char *value)
{
	if (!value)
		return;
	buffer_add_text(out, key);
	text_add(out, value);
}

static void add_datum(struct buffer *out, const char *key, const struct datum *datum)
{
	buffer_add_text(out, key);
	if (datum->address)
		add_address(out, datum->address);
	else
		buffer_add_char(out, '?');
	add_pair(out, " in ", datum->variable ?: datum->region);
	if (datum->variable) {
		buffer_add_char(out, '+');
		add_address(out, datum->variable_offset);
	}
}

static void add_length(struct buffer *out, const struct sample *sample)
{
	u64 length = sample_length(sample);

	buffer_printf(out, " %.3f ms", (double)length / NS_PER_MS);
	if (length != sample->period)
		buffer_printf(out, " (counts as %.3f ms)", (double)sample->period / NS_PER_MS);
}

static void add_waker(struct text_state *state, struct buffer *out, const char *key,
		      const struct waker *waker)
{
	state->value.length = 0;
	spell_waker(&state->value, waker);
	add_pair(out, key, buffer_text(&state->value));
}

static void add_details(struct text_state *state, struct buffer *out, const struct sample *sample)
{
	const struct subject subject = subject_of(sample, &state->scratch);
	struct field value;

	if (sample->event->is_off_cpu)
		add_length(out, sample);
	if (sample->event->is_call) {
		buffer_add_char(out, ' ');
		text_add_length(out, (double)sample->period);
	}
	if (sample->has_datum)
		add_datum(out, " addr=", &sample->datum);
	if (sample->next_datum.address)
		add_datum(out, " next_addr=", &sample->next_datum);
	array_for_each(key, &state->details) {
		if (key_get(*key, &subject, &value) && value.type != FIELD_NULL)
			add_field(state, out, key_short_name(*key), &value);
	}
	for (u32 i = 0; i < sample->field_count; i++) {
		const struct field *field = &sample->fields[i];
		const char *error = error_name_of(sample->event, field);

		if (error)
			add_pair(out, " " RESULT_FIELD "=-", error);
		else if (!streq(field->name, "__syscall_nr"))
			add_field(state, out, field->name, field);
	}
	if (sample->waker)
		add_waker(state, out, " waker=", sample->waker);
	for (u32 i = 0; i < sample->extra_count; i++) {
		if (sample->extras[i].type != FIELD_NULL)
			add_field(state, out, sample->extras[i].name, &sample->extras[i]);
	}
	if (sample->waker)
		add_pair(out, " waker.query=", sample->waker->query);
}

static void add_stack(struct buffer *out, const struct frame *stack, u32 depth, enum stack_end end)
{
	for (u32 i = 0; i < depth; i++) {
		buffer_add_text(out, "        ");
		add_frame(out, &stack[i]);
		buffer_add_char(out, '\n');
	}
	if (end != STACK_ROOT)
		buffer_printf(out, "        [%s]\n", stack_end_names[end]);
}

static void add_stacks(struct text_state *state, struct buffer *out, const struct sample *sample)
{
	const struct waker *waker = sample->waker;
	bool has_wakers_stack = waker && waker->stack_end;

	if (sample->stack_end)
		add_stack(out, sample->stack, sample->depth, sample->stack_end);
	if (has_wakers_stack) {
		add_waker(state, out, "    woken by ", waker);
		buffer_add_text(out, ":\n");
		add_stack(out, waker->stack, waker->depth, waker->stack_end);
	}
	if (sample->stack_end || has_wakers_stack)
		buffer_add_char(out, '\n');
}

static void write_sample(struct format_context *context, const struct sample *sample)
{
	struct buffer *out = context->out;

	add_time(context->state, out, sample->time);
	buffer_add_char(out, ' ');
	text_add_padded(out, sample->comm, COMM_COLUMNS);
	buffer_add_char(out, ' ');
	buffer_add_unsigned(out, sample->pid);
	buffer_add_char(out, '/');
	buffer_add_unsigned(out, sample->tid);
	buffer_add_text(out, " [");
	if (sample->cpu == CPU_UNKNOWN)
		buffer_add_char(out, '?');
	else
		buffer_add_unsigned(out, sample->cpu);
	add_pair(out, "] ", sample->event->name);
	buffer_add_text(out, ": ");
	add_frame(out, &sample->leaf);
	add_details(context->state, out, sample);
	buffer_add_char(out, '\n');
	add_stacks(context->state, out, sample);
}

static void write_loss(struct format_context *context, const struct loss *loss)
{
	struct buffer *out = context->out;

	add_time(context->state, out, loss->time);
	buffer_printf(out, " lost %lu samples", loss->count);
	add_pair(out, " of ", loss->event->name);
	buffer_add_char(out, '\n');
}

static void start(struct format_context *context)
{
	struct text_state *state = context->state;

	for (const struct key *key = sample_keys; key->name; key++) {
		if (key->is_detail)
			array_push(&state->details, key);
	}
}

static void deinit(void *pointer)
{
	struct text_state *state = pointer;

	free(state->details.items);
	free(state->scratch.data);
	free(state->value.data);
}

const struct format text_format = {
	.name = "text",
	.extensions = "|txt|text|log|",
	.state_size = sizeof(struct text_state),
	.start = start,
	.sample = write_sample,
	.loss = write_loss,
	.deinit = deinit,
};
