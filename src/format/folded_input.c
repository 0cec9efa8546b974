#include "format/folded_input.h"

#include <ctype.h>
#include <math.h>

#include "base/log.h"
#include "model/tree.h"

#define CHUNK (256 * KIB)
#define MAX_LINE_BYTES (64 * MIB)
#define MAX_QUOTED 30
#define MILLION 1000000
#define WHOLE SIDE_MAIN
#define MILLIONTHS SIDE_BASE

/* Only the whole input tells whether it has fractions or two columns, so it is added up first. */
struct stacks {
	const struct input *input;
	u64 line;
	struct pool names;
	struct tree tree; /* a node's two weights are WHOLE and MILLIONTHS */
	long double total;
	bool has_fractions, has_single_weights;
};

static char *trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((u8)end[-1]))
		*--end = '\0';
	if (after_prefix(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	return text + strspn(text, " \t");
}

static bool is_blank_or_comment(const char *line)
{
	return !*line || (line[0] == '#' && (!line[1] || strchr(" \t#", line[1])));
}

static char *last_word(char *line)
{
	char *word = line + strlen(line);

	while (word > line && !isblank((u8)word[-1]))
		word--;
	return word;
}

/* awk writes large numbers with an exponent. */
static bool parse_weight(const char *word, long double *weight)
{
	char *end;

	if (word[strspn(word, "0123456789.eE+-")] || !(isdigit((u8)*word) || *word == '.'))
		return false;
	*weight = strtold(word, &end);
	return !*end;
}

bool folded_input_recognises(const struct input *input)
{
	AUTO_FREE char *head = xstrdup(input->head.data);

	if (strlen(head) < input->head.length)
		return false;
	for (char *rest = head; rest;) {
		char *line = trim(strsep(&rest, "\r\n")), *word = last_word(line);

		/* A line that ends in no number is then refused by its line number. */
		if (!is_blank_or_comment(line))
			return strchr(line, ';') || (word > line && isdigit((u8)*word));
	}
	return true;
}

static u32 add_frames(struct stacks *stacks, char *frames)
{
	u32 node = TREE_ROOT;

	while (frames) {
		const char *name = strsep(&frames, ";");

		if (*name || (!frames && node == TREE_ROOT))
			node = tree_child(&stacks->tree, node, pool_add_text(&stacks->names, name));
	}
	return node;
}

static int add_line(struct stacks *stacks, char *line)
{
	char *word = last_word(line);
	long double weight, other;

	if (is_blank_or_comment(line))
		return 0;
	if (!parse_weight(word, &weight))
		return log_error(
			"%s:%lu: expected folded stacks, with a weight such as 12 or 1.5 at the end of each line, but found '%.*s'",
			stacks->input->name, stacks->line, MAX_QUOTED, word);
	*word = '\0';
	line = trim(line);
	word = last_word(line);
	stacks->has_single_weights |= word == line || !parse_weight(word, &other);
	stacks->has_fractions |= weight != floorl(weight);
	stacks->total += weight;
	if (stacks->total * (stacks->has_fractions ? MILLION : 1) >= 0x1p64L)
		return log_error("%s:%lu: the weights add up to more than 64 bits hold",
				 stacks->input->name, stacks->line);

	u32 leaf = add_frames(stacks, line);
	struct tree_node *node = &stacks->tree.nodes.items[leaf];

	node->samples++;
	node->self[WHOLE] += (u64)weight;
	node->self[MILLIONTHS] += lroundl((weight - floorl(weight)) * MILLION);
	return 0;
}

/* Takes the whole lines out of `text`. They end in LF, CRLF or CR. */
static int add_lines(struct stacks *stacks, struct buffer *text)
{
	char *line = buffer_text(text), *end = line + text->length;

	for (;;) {
		char *stop = line + strcspn(line, "\r\n");

		if (stop == end || (*stop == '\r' && stop + 1 == end))
			break;
		stacks->line++;
		if (!*stop)
			return log_error("%s:%lu: expected folded stacks, but found a zero byte",
					 stacks->input->name, stacks->line);

		char *next = stop + (after_prefix(stop, "\r\n") ? 2 : 1);

		*stop = '\0';
		if (add_line(stacks, trim(line)))
			return -1;
		line = next;
	}
	buffer_drop_front(text, line - text->data);
	return 0;
}

static int read_lines(struct stacks *stacks, struct input *input, struct buffer *text)
{
	for (;;) {
		size_t wanted = MAX(text->length, CHUNK);
		ssize_t got = input_read(input, buffer_reserve(text, wanted), wanted);

		if (got < 0)
			return -1;
		text->length += got;
		if (!got && !input->was_cut)
			buffer_add_char(text, '\n');
		if (add_lines(stacks, text))
			return -1;
		if (!got)
			return 0;
		if (text->length >= MAX_LINE_BYTES)
			return log_error("%s:%lu: a stack is longer than the limit of %zu MB",
					 input->name, stacks->line + 1, MAX_LINE_BYTES / MIB);
	}
}

/* The marks are those of stackcollapse-perf.pl and async-profiler. The name is changed in place. */
static struct place place_of(char *name)
{
	struct place place = { .sym = name };

	if (has_suffix(name, "_[k]"))
		place = (struct place){ .sym = name, .dso = "[kernel]", .kind = PLACE_KERNEL };
	else if (has_suffix(name, "_[j]"))
		place = (struct place){ .sym = name, .dso = "[jit]", .kind = PLACE_JIT };
	if (place.dso)
		name[strlen(name) - strlen("_[k]")] = '\0';
	if (!*name)
		place.sym = NULL;
	return place;
}

static void hand_over(struct stacks *stacks, struct catalog *events, struct sink *sink)
{
	const struct tree_node *nodes = stacks->tree.nodes.items;
	const char *event = stacks->has_fractions ? "millionths" : "samples";
	AUTO_FREE struct place *places = xcalloc(stacks->names.all.count + 1, sizeof(*places));
	ARRAY(struct frame) frames = {};

	array_for_each(name, &stacks->names.all)
		places[(*name)->id] = place_of((char *)(*name)->bytes);
	for (u32 leaf = 1; leaf < stacks->tree.nodes.count && !sink->is_closed; leaf++) {
		if (!nodes[leaf].samples)
			continue;
		frames.count = 0;
		for (u32 at = leaf; at != TREE_ROOT; at = nodes[at].parent)
			array_push(&frames, (struct frame){ .place = &places[nodes[at].label] });

		struct sample sample = { .period = nodes[leaf].self[WHOLE],
					 .comm = "",
					 .leaf = frames.items[0],
					 .stack_end = STACK_ROOT,
					 .depth = frames.count,
					 .stack = frames.items };

		if (stacks->has_fractions)
			sample.period = sample.period * MILLION + nodes[leaf].self[MILLIONTHS];
		sample.event = catalog_event_of_sample(events, event, NULL, &sample);
		sink->sample(sink, &sample);
	}
	free(frames.items);
}

int folded_input_read(struct input *input, struct catalog *events, struct sink *sink)
{
	struct stacks stacks = { .input = input };
	struct buffer text = {};

	tree_init(&stacks.tree);

	int result = read_lines(&stacks, input, &text);

	if (!result && stacks.names.all.count && !stacks.has_single_weights)
		result = log_error(
			"%s has two weights on each line, as a comparison does: give the two sides as files of their own, with --diff BASE",
			input->name);
	if (!result && input->was_cut)
		log_note("%s:%lu: the last line is cut short; the stacks before it are used",
			 input->name, stacks.line + 1);
	if (!result && stacks.has_fractions)
		log_note("%s has weights with fractions, so its amounts are given in millionths",
			 input->name);
	if (!result)
		hand_over(&stacks, events, sink);
	free(text.data);
	pool_clear(&stacks.names);
	tree_deinit(&stacks.tree);
	return result;
}
