#include "model/where.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/parse.h"
#include "model/spell.h"
#include "model/wait.h"

/* These bound the recursion over a tree. */
#define MAX_NESTING 64
#define MAX_COMPARISONS 1024
#define MAX_ERRNO 4095

struct parser {
	const char *text, *at;
	const char *problem; /* `at` then stays where it went wrong */
	u32 nesting, comparisons;
};

static struct where *fail(struct parser *parser, const char *problem)
{
	parser->problem = problem;
	return NULL;
}

static void skip_spaces(struct parser *parser)
{
	while (isspace((u8)*parser->at))
		parser->at++;
}

static bool take(struct parser *parser, const char *token)
{
	skip_spaces(parser);

	const char *rest = after_prefix(parser->at, token);

	if (rest)
		parser->at = rest;
	return rest;
}

static bool take_operator(struct parser *parser, enum where_operator *op)
{
	static const struct {
		const char *token;
		enum where_operator op;
	} operators[] = {
		{ "==", WHERE_EQUAL },
		{ "!=", WHERE_NOT_EQUAL },
		{ "<=", WHERE_LESS_OR_EQUAL },
		{ "<", WHERE_LESS },
		{ ">=", WHERE_GREATER_OR_EQUAL },
		{ ">", WHERE_GREATER },
		{ "~", WHERE_MATCHES },
	};

	for (size_t i = 0; i < ARRAY_SIZE(operators); i++) {
		*op = operators[i].op;
		if (take(parser, operators[i].token))
			return true;
	}
	return false;
}

/* A backslash keeps a quote or a backslash after it. Any other one stays, for wildcards. */
static char *take_quoted(struct parser *parser)
{
	const char quote = *parser->at, *at = parser->at + 1;
	struct buffer text = {};

	for (; *at && *at != quote; at++) {
		if (at[0] == '\\' && (at[1] == quote || at[1] == '\\'))
			at++;
		buffer_add_char(&text, *at);
	}
	if (!*at) {
		free(text.data);
		fail(parser, "the quote is not closed");
		return NULL;
	}
	parser->at = at + 1;
	return buffer_text(&text);
}

static char *take_bare(struct parser *parser)
{
	const char *start = parser->at;
	size_t length = strcspn(start, " \t\r\n()&|=<>\"'");

	if (!length) {
		fail(parser, "expected a value");
		return NULL;
	}
	parser->at += length;
	return xstrndup(start, length);
}

static bool parse_errno(const char *name, u64 *number)
{
	/* These share their numbers with names that the C library prefers. */
	if (streq(name, "EWOULDBLOCK"))
		name = "EAGAIN";
	else if (streq(name, "ENOTSUP"))
		name = "EOPNOTSUPP";
	for (*number = 1; *number <= MAX_ERRNO; ++*number) {
		if (streq(name, strerrorname_np((int)*number) ?: "?"))
			return true;
	}
	return false;
}

/* 10m is a time, and 10M a size. */
static bool parse_magnitude(const char *text, u64 *number)
{
	if (text[0] == 'E')
		return parse_errno(text, number);
	if (parse_u64(text, number))
		return true;
	if (!isalpha((u8)text[strspn(text, "0123456789.")]))
		return false;
	if (has_suffix(text, "M"))
		return parse_size(text, number);
	return parse_duration(text, number) || parse_size(text, number);
}

static bool parse_number(struct where_comparison *comparison)
{
	const char *text = comparison->text;
	bool has_minus = text[0] == '-';

	if (comparison->selector.key->type == VALUE_TIME)
		return parse_duration(text, &comparison->number);
	if (!parse_magnitude(text + has_minus, &comparison->number) ||
	    (has_minus && comparison->number > (u64)1 << 63))
		return false;
	comparison->is_negative = has_minus && comparison->number;
	if (has_minus)
		comparison->number = -comparison->number;
	return true;
}

/* Returns NULL, or why the value can never compare with its key. */
static const char *settle_value(struct where_comparison *comparison, bool is_quoted)
{
	enum value_type type = comparison->selector.key->type;
	const char *text = comparison->text;
	bool is_ordering = comparison->op != WHERE_EQUAL && comparison->op != WHERE_NOT_EQUAL;

	if (comparison->op == WHERE_MATCHES)
		return NULL;
	if (comparison->selector.key->grouping == BY_WAKER && !is_quoted)
		comparison->is_number = parse_u64(text, &comparison->number);
	if (type == VALUE_TEXT)
		return NULL;
	if (type == VALUE_BOOL)
		return streq(text, "true") || streq(text, "false") ? NULL :
								     "expected true or false";
	if (type == VALUE_OBJECT && is_quoted)
		return NULL;
	comparison->is_number = parse_number(comparison);
	if (comparison->is_number)
		return NULL;
	if (type == VALUE_OBJECT && after_prefix(text, "-E"))
		return "expected an errno's name, such as -ENOENT";
	if (type != VALUE_OBJECT || (is_ordering && isdigit((u8)text[text[0] == '-'])))
		return "expected a whole number, a time such as 10ms, or a size such as 4K";
	return NULL;
}

static void parse_value(struct parser *parser, struct where_comparison *comparison)
{
	skip_spaces(parser);

	const char *start = parser->at;
	bool is_quoted = *start == '"' || *start == '\'';

	comparison->text = is_quoted ? take_quoted(parser) : take_bare(parser);
	if (!comparison->text)
		return;
	parser->problem = settle_value(comparison, is_quoted);
	if (parser->problem)
		parser->at = start;
}

static struct where *parse_comparison(struct parser *parser)
{
	struct where_comparison comparison = { .position = parser->at - parser->text + 1 };
	size_t length = 0;

	if (++parser->comparisons > MAX_COMPARISONS)
		return fail(parser, "there are more than 1024 comparisons");
	while (isalnum((u8)parser->at[length]) || parser->at[length] == '_' ||
	       parser->at[length] == '.')
		length++;
	parser->problem = selector_parse(&comparison.selector, parser->at, length);
	if (parser->problem)
		return NULL;
	parser->at += length;
	if (!take_operator(parser, &comparison.op))
		return fail(parser, "expected ==, !=, <, <=, >, >= or ~");

	struct where *where = xcalloc(1, sizeof(*where));

	where->comparison = comparison;
	where->comparison.key = comparison.selector.key->name;
	where->comparison.field = selector_field(&where->comparison.selector);
	parse_value(parser, &where->comparison);
	return where;
}

/* After a problem, these return what they have built, for the caller to destroy. */
static struct where *parse_alternatives(struct parser *parser);

static struct where *parse_operand(struct parser *parser)
{
	if (!take(parser, "("))
		return parse_comparison(parser);
	if (++parser->nesting > MAX_NESTING)
		return fail(parser, "parentheses are nested more than 64 deep");

	struct where *inside = parse_alternatives(parser);

	parser->nesting--;
	if (!parser->problem && !take(parser, ")"))
		fail(parser, "expected &&, || or )");
	return inside;
}

static struct where *join(enum where_kind kind, struct where *left, struct where *right)
{
	const struct where joined = { .kind = kind, .left = left, .right = right };

	return xclone(&joined, sizeof(joined));
}

static struct where *parse_conjunction(struct parser *parser)
{
	struct where *where = parse_operand(parser);

	while (!parser->problem && take(parser, "&&"))
		where = join(WHERE_AND, where, parse_operand(parser));
	return where;
}

static struct where *parse_alternatives(struct parser *parser)
{
	struct where *where = parse_conjunction(parser);

	while (!parser->problem && take(parser, "||"))
		where = join(WHERE_OR, where, parse_conjunction(parser));
	return where;
}

int where_parse(struct where **where, const char *text)
{
	struct parser parser = { .text = text, .at = text };
	struct where *added = parse_alternatives(&parser);
	struct buffer keys = {};

	if (!parser.problem && *parser.at)
		fail(&parser, "expected && or ||; a value with spaces or signs needs quotes");
	if (!parser.problem) {
		*where = *where ? join(WHERE_AND, *where, added) : added;
		return 0;
	}
	where_destroy(added);
	selector_list_keys(&keys);
	log_note("bad --where at position %td, after '%.*s': %s; the keys are %s",
		 parser.at - text + 1, (int)MIN(parser.at - text, 40),
		 parser.at - MIN(parser.at - text, 40), parser.problem, buffer_text(&keys));
	free(keys.data);
	return -1;
}

void where_destroy(struct where *where)
{
	if (!where)
		return;
	where_destroy(where->left);
	where_destroy(where->right);
	free((char *)where->comparison.text);
	free(where);
}

/* `order` is below 0 if the sample's value is the lesser. */
static bool order_satisfies(int order, enum where_operator op)
{
	switch (op) {
	case WHERE_NOT_EQUAL:
		return order != 0;
	case WHERE_LESS:
		return order < 0;
	case WHERE_LESS_OR_EQUAL:
		return order <= 0;
	case WHERE_GREATER:
		return order > 0;
	case WHERE_GREATER_OR_EQUAL:
		return order >= 0;
	default:
		return order == 0;
	}
}

static bool number_satisfies(const struct field *value, const struct where_comparison *comparison)
{
	bool is_signed = value->type == FIELD_SIGNED ||
			 (value->type == FIELD_HEX && comparison->is_negative);
	bool is_negative = is_signed && (s64)value->number < 0;

	if (is_negative != comparison->is_negative)
		return order_satisfies(is_negative ? -1 : 1, comparison->op);
	return order_satisfies(COMPARE(value->number, comparison->number), comparison->op);
}

static bool text_satisfies(const char *text, const struct where_comparison *comparison)
{
	struct field number = { .type = after_prefix(text, "0x") ? FIELD_HEX : FIELD_UNSIGNED };

	if (comparison->op == WHERE_MATCHES)
		return wildcard_matches(comparison->text, text);
	/* A saved sample has its addresses as text. */
	if (comparison->is_number && parse_u64(text, &number.number))
		return number_satisfies(&number, comparison);
	if (comparison->is_number && comparison->op != WHERE_EQUAL &&
	    comparison->op != WHERE_NOT_EQUAL)
		return false;
	return order_satisfies(strcmp(text, comparison->text), comparison->op);
}

/* A waker goes by its name, by its tid, or by both as a table shows it. */
static bool waker_satisfies(const struct waker *waker, const struct where_comparison *comparison,
			    struct buffer *text)
{
	const struct field tid = { .type = FIELD_UNSIGNED, .number = waker->tid };

	if (comparison->is_number)
		return number_satisfies(&tid, comparison);
	text->length = 0;
	spell_waker(text, waker);

	bool by_name = text_satisfies(waker->comm, comparison);
	bool by_both = text_satisfies(buffer_text(text), comparison);

	return comparison->op == WHERE_NOT_EQUAL ? by_name && by_both : by_name || by_both;
}

static bool compare(const struct where_comparison *comparison, const struct sample *sample,
		    struct where_scratch *scratch)
{
	const struct key *key = comparison->selector.key;
	struct subject subject = subject_of(sample, &scratch->value);
	struct field value;

	if (!selector_get(&comparison->selector, &subject, &value) || value.type == FIELD_NULL)
		return false;
	if (key->grouping == BY_WAKER)
		return waker_satisfies(sample->waker, comparison, &scratch->text);
	/* Live samples then compare as the saved ones will. */
	if (key->type == VALUE_TIME)
		value.number -= value.number % NS_PER_US;
	/* A variable goes by its bare name, as in a table, unless an offset is given. */
	if (key->grouping == BY_VARIABLE && !strchr(comparison->text, '+'))
		value = field_of_text(NULL, sample->datum.variable);
	if (comparison->is_number && field_is_integer(&value))
		return number_satisfies(&value, comparison);
	scratch->text.length = 0;
	spell_field(&scratch->text, &value);
	return text_satisfies(buffer_text(&scratch->text), comparison);
}

bool where_holds(const struct where *where, const struct sample *sample,
		 struct where_scratch *scratch)
{
	if (where->kind == WHERE_COMPARE)
		return compare(&where->comparison, sample, scratch);
	if (where_holds(where->left, sample, scratch))
		return where->kind == WHERE_OR || where_holds(where->right, sample, scratch);
	return where->kind == WHERE_OR && where_holds(where->right, sample, scratch);
}

bool wildcard_matches(const char *pattern, const char *text)
{
	return streq(pattern, text) || !fnmatch(pattern, text, 0);
}
