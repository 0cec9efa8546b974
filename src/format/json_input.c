#include "format/json_input.h"

#include "base/log.h"
#include "format/decode.h"

#define CHUNK (256 * KIB)
#define MAX_QUOTED 20
#define WHITE_SPACE " \t\r\n"

struct reader {
	struct input *input;
	struct buffer text, strings;
	struct scanner scanner;
	bool has_ended, in_array;
};

/* A frame's name may start with a bracket or a brace too, but no object or key follows that. */
bool json_input_recognises(const struct input *input)
{
	const char *at = after_prefix(input->head.data, BYTE_ORDER_MARK) ?: input->head.data;

	at += strspn(at, "[]" WHITE_SPACE);
	if (*at == '{')
		return strchr("\"}", at[1 + strspn(at + 1, WHITE_SPACE)]);
	return !*at;
}

/*
 * Keeps what is left from `from` on, and reads at least as much again, so that retries stay linear.
 */
static int refill(struct reader *reader, const char *from)
{
	struct buffer *text = &reader->text;
	size_t kept = from ? text->data + text->length - from : 0, wanted = MAX(kept, CHUNK);

	if (kept >= MAX_OBJECT_BYTES)
		return log_error("%s:%lu: a sample is longer than the limit of %zu MB",
				 reader->input->name, reader->scanner.line, MAX_OBJECT_BYTES / MIB);
	buffer_drop_front(text, text->length - kept);

	ssize_t got =
		input_read(reader->input, buffer_reserve(text, wanted + SCANNER_PADDING), wanted);

	if (got < 0)
		return -1;
	reader->has_ended = (size_t)got < wanted;
	text->length += got;
	memset(text->data + text->length, 0, SCANNER_PADDING);
	buffer_reserve(&reader->strings, text->length + SCANNER_PADDING);
	reader->scanner = (struct scanner){ .at = text->data,
					    .end = text->data + text->length,
					    .line = reader->scanner.line };
	return 0;
}

/* Takes one object, or one of the marks that may stand between two: `jq -s` makes an array. */
static void read_item(struct reader *reader, struct decoder *decoder, struct sink *sink)
{
	struct scanner *scanner = &reader->scanner;
	char next = scan_peek(scanner);

	scanner->strings = reader->strings.data;
	if (next == '{') {
		decode_object(decoder, scanner, sink);
	} else if (reader->in_array ? next == ',' || next == ']' : next == '[') {
		reader->in_array = next != ']';
		scanner->at++;
	} else if (after_prefix(scanner->at, BYTE_ORDER_MARK)) {
		scanner->at += strlen(BYTE_ORDER_MARK);
	} else {
		/* The text may end in the middle of a mark. */
		if (next == BYTE_ORDER_MARK[0] && scanner->end - scanner->at < 3)
			scanner->at = scanner->end;
		scan_fail(scanner, "expected a sample in braces, as 'tgprof -o FILE.json' writes");
	}
}

static int read_items(struct reader *reader, struct decoder *decoder, struct sink *sink)
{
	struct scanner *scanner = &reader->scanner;

	while (!sink->is_closed) {
		bool is_between = !scan_peek(scanner);
		const struct scanner start = *scanner;

		read_item(reader, decoder, sink);
		if (!scanner->problem)
			continue;
		if (!scan_ran_out(scanner))
			return log_error("%s:%lu: %s, at '%.*s'", reader->input->name,
					 scanner->line, scanner->problem,
					 (int)MIN(strcspn(scanner->at, "\r\n"), MAX_QUOTED),
					 scanner->at);
		scanner->line = start.line;
		if (reader->has_ended) {
			if (!is_between || reader->input->was_cut || start.at < start.end)
				log_note(
					"%s:%lu: the last line is cut short; the samples before it are used",
					reader->input->name, start.line);
			return 0;
		}
		if (refill(reader, start.at))
			return -1;
	}
	return 0;
}

int json_input_read(struct input *input, struct catalog *events, struct sink *sink)
{
	struct reader reader = { .input = input, .scanner.line = 1 };
	struct decoder *decoder = decoder_create(events);
	int result = refill(&reader, NULL) ?: read_items(&reader, decoder, sink);

	decoder_destroy(decoder);
	free(reader.text.data);
	free(reader.strings.data);
	return result;
}
