/*
 * JSON lines: one object for each sample, each standing alone.
 *
 * This is a hot path: text that repeats is escaped once and then copied, and nothing calls printf.
 */
#include "format/json.h"

#include "format/format.h"
#include "model/places.h"
#include "model/unit.h"

/* jq, like JavaScript, rounds integers beyond this. */
#define MAX_EXACT_INTEGER ((u64)1 << 53)
#define THREAD_CACHE_SIZE 256
#define MAX_CACHED_COMM 16

/* The keys from "event" to "cpu", which change only with the thread. */
struct thread_text {
	const struct event_label *event;
	u32 pid, tid;
	char comm[MAX_CACHED_COMM + 1];
	struct buffer text;
};

struct json_state {
	struct thread_text threads[THREAD_CACHE_SIZE];
	struct place_cache places;
	struct buffer texts;
};

static void add_text(struct buffer *out, const char *text, size_t length)
{
	buffer_add_char(out, '"');
	buffer_add_escaped(out, text, length, ESCAPE_JSON);
	buffer_add_char(out, '"');
}

void json_add_string(struct buffer *out, const char *text)
{
	if (text)
		add_text(out, text, strlen(text));
	else
		buffer_add_text(out, "null");
}

static void add_hex(struct buffer *out, u64 value)
{
	buffer_add_text(out, "\"0x");
	buffer_add_hex(out, value);
	buffer_add_char(out, '"');
}

static void add_hex_if(struct buffer *out, bool is_known, u64 value)
{
	if (is_known)
		add_hex(out, value);
	else
		buffer_add_text(out, "null");
}

static void add_place_keys(struct buffer *out, const struct place *place)
{
	buffer_add_text(out, ",\"sym\":");
	json_add_string(out, place->sym);
	buffer_add_text(out, ",\"dso\":");
	json_add_string(out, place->dso);
	buffer_add_text(out, ",\"off\":");
	add_hex_if(out, place->has_off, place->off);
	if (place->func) {
		buffer_add_text(out, ",\"func\":");
		add_hex(out, place->func);
	}
	if (place->file) {
		buffer_add_text(out, ",\"file\":");
		json_add_string(out, place->file);
		buffer_add_text(out, ",\"line\":");
		buffer_add_unsigned(out, place->line);
	}
}

static void add_frame_keys(struct json_state *state, struct buffer *out, const struct frame *frame)
{
	u32 *notes = place_cache_notes(&state->places, frame->place);

	buffer_add_text(out, "\"ip\":");
	add_hex_if(out, frame->ip, frame->ip);
	if (!notes[1]) {
		notes[0] = state->texts.length;
		add_place_keys(&state->texts, frame->place);
		notes[1] = state->texts.length - notes[0];
	}
	buffer_add(out, state->texts.data + notes[0], notes[1]);
	if (frame->inlined)
		buffer_add_text(out, ",\"inlined\":true");
}

static void add_thread_keys(struct json_state *state, struct buffer *out,
			    const struct sample *sample)
{
	struct thread_text *cached =
		&state->threads[(sample->tid + sample->event->index * 17) % THREAD_CACHE_SIZE];
	struct buffer *text = &cached->text;

	if (cached->event != sample->event || cached->tid != sample->tid ||
	    cached->pid != sample->pid || !streq(cached->comm, sample->comm)) {
		/* A name too long to remember must not match the next time. */
		cached->event = strlen(sample->comm) <= MAX_CACHED_COMM ? sample->event : NULL;
		cached->pid = sample->pid;
		cached->tid = sample->tid;
		strncpy(cached->comm, sample->comm, MAX_CACHED_COMM);
		text->length = 0;
		buffer_add_text(text, ",\"event\":");
		json_add_string(text, sample->event->name);
		if (!unit_goes_without_saying(sample->event)) {
			buffer_add_text(text, ",\"unit\":");
			json_add_string(text, unit_names[sample->event->unit]);
		}
		buffer_add_text(text, ",\"pid\":");
		buffer_add_unsigned(text, sample->pid);
		buffer_add_text(text, ",\"tid\":");
		buffer_add_unsigned(text, sample->tid);
		buffer_add_text(text, ",\"comm\":");
		json_add_string(text, sample->comm);
		buffer_add_text(text, ",\"cpu\":");
	}
	buffer_add(out, text->data, text->length);
}

static void add_datum(struct buffer *out, const struct datum *datum, bool is_next)
{
	buffer_add_text(out, is_next ? ",\"next_addr\":" : ",\"addr\":");
	add_hex_if(out, datum->address, datum->address);
	buffer_add_text(out, is_next ? ",\"next_region\":" : ",\"region\":");
	json_add_string(out, datum->region);
	if (datum->variable) {
		buffer_add_text(out, is_next ? ",\"next_data\":\"" : ",\"data\":\"");
		buffer_add_escaped(out, datum->variable, strlen(datum->variable), ESCAPE_JSON);
		buffer_add_text(out, "+0x");
		buffer_add_hex(out, datum->variable_offset);
		buffer_add_char(out, '"');
	} else if (!is_next) {
		buffer_add_text(out, ",\"data\":null");
	}
	buffer_add_text(out, is_next ? ",\"next_node\":" : ",\"node\":");
	if (datum->node == NODE_UNKNOWN)
		buffer_add_text(out, "null");
	else
		buffer_add_unsigned(out, datum->node);
}

static void add_memory(struct buffer *out, const struct memory_access *memory)
{
	buffer_add_text(out, ",\"mem\":{\"op\":");
	json_add_string(out, memory_op_names[memory->op]);
	buffer_add_text(out, ",\"source\":");
	json_add_string(out, memory_source_names[memory->source]);
	if (memory->source != MEMORY_SOURCE_TIMER) {
		buffer_add_text(out, ",\"level\":");
		json_add_string(out, memory->level);
		buffer_add_text(out, ",\"latency\":");
		if (memory->latency)
			buffer_add_unsigned(out, memory->latency);
		else
			buffer_add_text(out, "null");
		buffer_add_text(out, ",\"tlb\":");
		json_add_string(out, memory->tlb);
		buffer_add_text(out, ",\"snoop\":");
		json_add_string(out, memory->snoop);
		buffer_add_text(out, memory->locked ? ",\"locked\":true" : ",\"locked\":false");
	}
	buffer_add_char(out, '}');
}

static void add_value(struct buffer *out, const struct field *field)
{
	if (field->type == FIELD_SIGNED &&
	    field->number + MAX_EXACT_INTEGER <= 2 * MAX_EXACT_INTEGER) {
		buffer_add_signed(out, (s64)field->number);
	} else if (field->type == FIELD_UNSIGNED && field->number <= MAX_EXACT_INTEGER) {
		buffer_add_unsigned(out, field->number);
	} else if (field->type == FIELD_TEXT) {
		add_text(out, field->text, field->length);
	} else if (field->type == FIELD_ARRAY) {
		buffer_add_char(out, '[');
		for (u32 i = 0; i < field->length; i++) {
			if (i)
				buffer_add_char(out, ',');
			add_value(out, &field->items[i]);
		}
		buffer_add_char(out, ']');
	} else {
		add_hex_if(out, field->type != FIELD_NULL, field->number);
	}
}

static void add_fields(struct buffer *out, const struct sample *sample)
{
	buffer_add_text(out, ",\"fields\":{");
	for (u32 i = 0; i < sample->field_count; i++) {
		if (i)
			buffer_add_char(out, ',');
		json_add_string(out, sample->fields[i].name);
		buffer_add_char(out, ':');
		add_value(out, &sample->fields[i]);
	}
	buffer_add_char(out, '}');
}

static void add_stack(struct json_state *state, struct buffer *out, const struct sample *sample)
{
	buffer_add_text(out, ",\"stack\":[");
	for (u32 i = 0; i < sample->depth; i++) {
		buffer_add_char(out, '{');
		add_frame_keys(state, out, &sample->stack[i]);
		buffer_add_text(out, "},");
	}
	out->length -= sample->depth > 0;
	buffer_add_text(out, "],\"stack_end\":");
	json_add_string(out, stack_end_names[sample->stack_end]);
}

static void write_sample(struct format_context *context, const struct sample *sample)
{
	struct buffer *out = context->out;
	struct json_state *state = context->state;

	if (state->texts.length > 8 * MIB) {
		state->texts.length = 0;
		place_cache_clear(&state->places);
	}
	buffer_add_text(out, "{\"time\":");
	buffer_add_seconds(out, sample->time);
	add_thread_keys(context->state, out, sample);
	buffer_add_unsigned(out, sample->cpu);
	buffer_add_text(out, ",\"period\":");
	buffer_add_unsigned(out, sample->period);
	buffer_add_char(out, ',');
	add_frame_keys(state, out, &sample->leaf);
	if (sample->has_datum)
		add_datum(out, &sample->datum, false);
	if (sample->next_datum.address)
		add_datum(out, &sample->next_datum, true);
	if (sample->memory.source)
		add_memory(out, &sample->memory);
	if (sample->has_fields)
		add_fields(out, sample);
	for (u32 i = 0; i < sample->extra_count; i++) {
		buffer_add_char(out, ',');
		json_add_string(out, sample->extras[i].name);
		buffer_add_char(out, ':');
		add_value(out, &sample->extras[i]);
	}
	if (sample->stack_end)
		add_stack(state, out, sample);
	buffer_add_text(out, "}\n");
}

static void write_loss(struct format_context *context, const struct loss *loss)
{
	struct buffer *out = context->out;

	buffer_add_text(out, "{\"time\":");
	buffer_add_seconds(out, loss->time);
	buffer_add_text(out, ",\"event\":\"lost\",\"of\":");
	json_add_string(out, loss->event->name);
	buffer_printf(out, ",\"lost\":%lu}\n", loss->count);
}

static void deinit(void *pointer)
{
	struct json_state *state = pointer;

	for (size_t i = 0; i < THREAD_CACHE_SIZE; i++)
		free(state->threads[i].text.data);
	place_cache_clear(&state->places);
	free(state->texts.data);
}

const struct format json_format = {
	.name = "json",
	.extensions = "|json|jsonl|ndjson|",
	.is_verbatim = true,
	.state_size = sizeof(struct json_state),
	.sample = write_sample,
	.loss = write_loss,
	.deinit = deinit,
};
