#include "format/reader.h"

#include <errno.h>
#include <zlib.h>

#include "base/log.h"

#define CHUNK (256 * KIB)
#define MAX_QUOTED 20
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reader {
	gzFile file;
	const char *name;
	struct buffer text, strings;
	struct scanner scanner;
	bool has_ended, was_cut, in_array;
};

/*
 * Keeps what is left from `from` on, and reads at least as much again, so that retries stay linear.
 */
static int refill(struct reader *reader, const char *from)
{
	struct buffer *text = &reader->text;
	size_t kept = from ? text->data + text->length - from : 0, wanted = MAX(kept, CHUNK);

	if (kept >= MAX_OBJECT_BYTES)
		return log_error("%s:%lu: a sample is longer than the limit of %zu MB",
				 reader->name, reader->scanner.line, MAX_OBJECT_BYTES / MIB);
	if (kept)
		memmove(text->data, from, kept);
	text->length = kept;

	int got = gzread(reader->file, buffer_reserve(text, wanted + SCANNER_PADDING), wanted),
	    error;
	const char *message = gzerror(reader->file, &error);

	if (got < 0)
		return log_error("cannot read %s: %s", reader->name,
				 error == Z_ERRNO      ? strerror(errno) :
				 strrchr(message, ':') ? strrchr(message, ':') + 2 :
							 message);
	reader->has_ended = (size_t)got < wanted;
	reader->was_cut = error == Z_BUF_ERROR;
	text->length += got;
	memset(text->data + text->length, 0, SCANNER_PADDING);
	buffer_reserve(&reader->strings, text->length + SCANNER_PADDING);
	reader->scanner =
		(struct scanner){ text->data, text->data + text->length, reader->scanner.line };
	return 0;
}

static int refuse_other_formats(const struct reader *reader)
{
	const char *start = reader->text.data;

	if (after_prefix(start, "PERFILE2"))
		return log_error(
			"%s is a perf.data file: read it with 'perf report', or record with 'tgprof -o FILE.json'",
			reader->name);
	if (after_prefix(start, "\xff\xfe") || after_prefix(start, "\xfe\xff"))
		return log_error("%s is UTF-16: convert it with 'iconv -f utf-16 -t utf-8'",
				 reader->name);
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
		scanner->at += next == BYTE_ORDER_MARK[0] && scanner->end - scanner->at < 3 ?
				       scanner->end - scanner->at :
				       0;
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
			return log_error("%s:%lu: %s, at '%.*s'", reader->name, scanner->line,
					 scanner->problem,
					 (int)MIN(strcspn(scanner->at, "\r\n"), MAX_QUOTED),
					 scanner->at);
		scanner->line = start.line;
		if (reader->has_ended) {
			if (!is_between || reader->was_cut || start.at < start.end)
				log_note(
					"%s:%lu: the last line is cut short; the samples before it are used",
					reader->name, start.line);
			return 0;
		}
		if (refill(reader, start.at))
			return -1;
	}
	return 0;
}

int reader_read(struct decoder *decoder, int fd, const char *name, struct sink *sink)
{
	struct reader reader = { gzdopen(fd, "r"), name, .scanner.line = 1 };

	if (!reader.file) {
		close(fd);
		return log_error("cannot read %s: out of memory", name);
	}
	gzbuffer(reader.file, CHUNK / 4);

	bool is_usable = !refill(&reader, NULL) && !refuse_other_formats(&reader);
	int result = is_usable ? read_items(&reader, decoder, sink) : -1;

	gzclose(reader.file);
	free(reader.text.data);
	free(reader.strings.data);
	return result;
}
