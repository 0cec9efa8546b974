/*
 * The text of `perf script`. stackcollapse-perf.pl, speedscope and the Firefox Profiler split it
 * with regular expressions and know no escapes, so what would mislead them is replaced.
 */
#include <ctype.h>

#include "format/format.h"
#include "format/text.h"

/* The length of a character that JavaScript takes for white space, or 0. */
static size_t space_length(const char *text)
{
	static const char *const wide[] = { "\u00a0", "\u1680", "\u2028", "\u2029",
					    "\u202f", "\u205f", "\u3000", "\ufeff" };

	if ((u8)*text < 0x80)
		return *text == ' ';
	if (strncmp(text, "\u2000", 3) >= 0 && strncmp(text, "\u200a", 3) <= 0)
		return 3;
	for (size_t i = 0; i < ARRAY_SIZE(wide); i++) {
		if (after_prefix(text, wide[i]))
			return strlen(wide[i]);
	}
	return 0;
}

/* Adds the text with each kind of space as `space`. Returns it, to be changed in place. */
static char *add_with_spaces_as(struct buffer *out, const char *untrusted, char space)
{
	size_t start = out->length;

	text_add(out, untrusted);

	char *text = buffer_text(out) + start, *to = text;

	for (const char *from = text; *from; to++) {
		size_t length = space_length(from);

		*to = (char)(length ? space : *from);
		from += length ?: 1;
	}
	*to = '\0';
	buffer_commit(out, to);
	return text;
}

static void add_comm(struct buffer *out, const char *comm)
{
	size_t characters = 0;

	/* These would start a frame, a comment or JSON. */
	if (!*comm || space_length(comm) || strchr("#{", *comm))
		buffer_add_char(out, '_');
	for (char *at = add_with_spaces_as(out, comm, ' '); *at; at++) {
		/* A number after a space would pass for the pid. */
		if (*at == ' ' && isdigit((u8)at[1]))
			*at = '_';
		else if (*at == ';')
			*at = ':';
		characters += (*at & 0xc0) != 0x80;
	}
	/* A name takes two characters at least, and would otherwise take the pid too. */
	if (characters < 2)
		buffer_add_char(out, ' ');
}

/* A frame that starts with a parenthesis, as (anonymous namespace)::f does, would be dropped. */
static void add_symbol(struct buffer *out, const char *symbol)
{
	char *text = add_with_spaces_as(out, symbol, ' ');

	if (*text == ' ')
		*text = '_';
	if (*text != '(')
		return;
	*text = '{';
	text = strchr(text, ')');
	if (text)
		*text = '}';
}

static void add_frame(struct buffer *out, const struct frame *frame)
{
	const struct place *place = frame->place;
	const char *dso = place->dso ?: "[unknown]";

	buffer_add_hex(out, frame->ip);
	buffer_add_char(out, ' ');
	if (place->sym && *place->sym)
		add_symbol(out, place->sym);
	else if (place->func)
		buffer_printf(out, "[unknown@%#lx]", place->func);
	else
		buffer_add_text(out, "[unknown]");
	buffer_add_text(out, " (");
	add_with_spaces_as(out, streq(dso, "[kernel]") ? "[kernel.kallsyms]" : dso, '_');
	buffer_add_text(out, ")\n");
}

/* The period and the event are found only at the end of the line, so there are no fields. */
static void write_sample(struct format_context *context, const struct sample *sample)
{
	struct buffer *out = context->out;
	const char *event = sample->event->name;

	add_comm(out, sample->comm);
	buffer_printf(out, " %u/%u ", sample->pid, sample->tid);
	if (sample->cpu != CPU_UNKNOWN)
		buffer_printf(out, "[%03u] ", sample->cpu);
	buffer_add_seconds(out, sample->time);
	buffer_add_text(out, ": ");
	buffer_add_unsigned(out, sample->period);
	buffer_add_char(out, ' ');
	/* A number before a colon would pass for the time. */
	if (strchr(":", event[strspn(event, "0123456789.")]))
		buffer_add_char(out, '_');
	add_with_spaces_as(out, event, '_');
	buffer_add_text(out, ": \n");
	for (u32 i = 0; i < MAX(sample->depth, 1); i++) {
		buffer_add_char(out, '\t');
		add_frame(out, sample->depth ? &sample->stack[i] : &sample->leaf);
	}
	buffer_add_char(out, '\n');
}

const struct format perf_format = {
	.name = "perf", .extensions = "|perf|", .needs_stacks = true, .sample = write_sample
};
