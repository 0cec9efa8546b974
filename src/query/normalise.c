#include "query/normalise.h"

#include "query/readings.h"

/* Where a cut falls depends on the lengths of the literals, so less is shown than is known. */
#define SHOWN_WHEN_CUT (STATEMENT_BYTES / 2)

/* clang-format off */
static const char *const first_words[] = {
	"abort", "alter", "analyse", "analyze", "backup", "base_backup", "begin", "binlog", "cache",
	"call", "case", "change", "check", "checkpoint", "checksum", "clone", "close", "cluster",
	"comment", "commit", "copy", "create", "create_replication_slot", "deallocate", "declare",
	"delete", "desc", "describe", "discard", "do", "drop", "end", "execute", "explain", "fetch",
	"flush", "for", "get", "grant", "handler", "help", "if", "import", "insert", "install",
	"kill", "listen", "load", "lock", "loop", "merge", "move", "notify", "open", "optimize",
	"prepare", "purge", "reassign", "refresh", "reindex", "release", "rename", "repair",
	"repeat", "replace", "reset", "resignal", "restart", "revoke", "rollback", "savepoint",
	"security", "select", "set", "show", "shutdown", "signal", "start", "start_replication",
	"stop", "table", "truncate", "uninstall", "unlisten", "unlock", "update", "use", "vacuum",
	"values", "while", "with", "xa", NULL,
};

/* After any other word, a sign is an operator. */
static const char *const words_before_operands[] = {
	"and", "between", "by", "case", "default", "div", "else", "having", "interval", "like",
	"limit", "mod", "not", "offset", "on", "or", "return", "select", "then", "to", "when",
	"where", "xor", NULL,
};
/* clang-format on */

struct writer {
	struct lexer lexer;
	struct buffer *out;
	struct token previous, before_previous; /* as they were written */
	size_t shown_when_cut;
	const u8 *folds_from;  /* the lists before this have been seen not to fold */
	u32 depth, rows_depth; /* of parentheses; and that inside a first row of VALUES, or 0 */
};

static bool is_value(const struct token *token)
{
	return token->kind == TOKEN_NUMBER || token->kind == TOKEN_STRING;
}

static bool is_named_value(const struct token *token)
{
	return token_is(token, "null") || token_is(token, "true") || token_is(token, "false");
}

static bool opens(const struct token *token)
{
	return token_is_symbol(token, '(') || token_is_symbol(token, '[');
}

static bool closes(const struct token *token)
{
	return token_is_symbol(token, ')') || token_is_symbol(token, ']');
}

static void write_text(struct writer *writer, const struct token *token, const void *text,
		       size_t length)
{
	if (token->follows_space && writer->out->length)
		buffer_add_char(writer->out, ' ');
	buffer_add(writer->out, text, length);
	if (writer->out->length <= SHOWN_WHEN_CUT)
		writer->shown_when_cut = writer->out->length;
	writer->before_previous = writer->previous;
	writer->previous = *token;
}

static bool follows_sign(const struct writer *writer)
{
	const struct token *before = &writer->before_previous;

	if (!token_is_symbol(&writer->previous, '-') && !token_is_symbol(&writer->previous, '+'))
		return false;
	return before->kind == TOKEN_SYMBOL ? !closes(before) :
					      token_is_among(before, words_before_operands);
}

static void write_value(struct writer *writer, struct token token)
{
	if (token.kind == TOKEN_STRING && writer->previous.kind == TOKEN_STRING)
		return;
	if (token.kind == TOKEN_NUMBER && follows_sign(writer)) {
		writer->out->length--;
		token.follows_space = false;
	}
	write_text(writer, &token, "?", 1);
}

/* As in IS NULL, IS NOT TRUE, NOT NULL and ON DELETE SET NULL. */
static bool takes_keyword(const struct token *token)
{
	return token_is(token, "is") || token_is(token, "not") || token_is(token, "set");
}

struct list {
	struct lexer after;
	const u8 *subquery_at;
	bool has_value, is_closed;
};

/* Looks from just inside a list to its end, or with `seeks_subquery` to the first of those. */
static struct list scan_list(struct lexer lexer, bool seeks_subquery)
{
	struct list list = {};

	for (u32 depth = 1; !list.is_closed;) {
		struct token token = lexer_next(&lexer);

		if (token_is_last(&token))
			break;
		if (seeks_subquery && token_is(&token, "select")) {
			list.subquery_at = token.start;
			break;
		}
		list.has_value |=
			is_value(&token) || is_named_value(&token) || token_is(&token, "default");
		depth += opens(&token) - closes(&token);
		list.is_closed = !depth;
	}
	list.after = lexer;
	return list;
}

/* Drops the rows that follow the first. Returns false if the text ends among them. */
static bool skip_rows(struct writer *writer)
{
	for (;;) {
		struct lexer ahead = writer->lexer;
		struct token token = lexer_next(&ahead);

		if (token_is_symbol(&token, ',')) {
			token = lexer_next(&ahead);
			if (token_is(&token, "row"))
				token = lexer_next(&ahead);
		} else if (token.kind != TOKEN_END) {
			return true;
		}
		if (!token_is_symbol(&token, '(')) {
			bool has_ended =
				token_is_last(&token) || (token.end == ahead.end && ahead.is_cut);

			if (has_ended)
				writer->lexer = ahead;
			return !has_ended;
		}
		writer->lexer = scan_list(ahead, false).after;
	}
}

static bool starts_rows(const struct writer *writer)
{
	const struct token *keyword =
		token_is(&writer->previous, "row") ? &writer->before_previous : &writer->previous;

	return token_is(keyword, "values") || token_is(keyword, "value");
}

/* This and the next two return false if the text ends in a list. */
static bool write_opening(struct writer *writer, const struct token *token)
{
	bool is_round = *token->start == '(', is_row = is_round && starts_rows(writer);
	bool is_list = is_row || token_is(&writer->previous, is_round ? "in" : "array");

	if (is_list && token->start >= writer->folds_from) {
		struct list list = scan_list(writer->lexer, true);

		if (list.subquery_at) {
			writer->folds_from = list.subquery_at;
		} else if (list.has_value || !list.is_closed) {
			write_text(writer, token, is_round ? "(...)" : "[...]", strlen("(...)"));
			writer->previous.kind = TOKEN_NUMBER;
			writer->lexer = list.after;
			return list.is_closed && (!is_row || skip_rows(writer));
		} else {
			writer->folds_from = list.after.next;
		}
	}
	writer->depth++;
	if (is_row && !writer->rows_depth)
		writer->rows_depth = writer->depth;
	write_text(writer, token, token->start, 1);
	return true;
}

static bool write_closing(struct writer *writer, const struct token *token)
{
	bool ends_row = writer->rows_depth && writer->rows_depth == writer->depth;

	writer->depth -= writer->depth > 0;
	write_text(writer, token, token->start, 1);
	if (!ends_row)
		return true;
	writer->rows_depth = 0;
	return skip_rows(writer);
}

static bool write_token(struct writer *writer, struct token token)
{
	if (opens(&token))
		return write_opening(writer, &token);
	if (closes(&token))
		return write_closing(writer, &token);
	if (is_named_value(&token) && !takes_keyword(&writer->previous))
		token.kind = TOKEN_NUMBER;
	if (is_value(&token))
		write_value(writer, token);
	else
		write_text(writer, &token, token.start, token.end - token.start);
	return true;
}

/* Signs that quotes have been paired wrongly, as in 'O'Brien, so that this may be in a literal. */
static bool is_suspect(const struct writer *writer, const struct token *token)
{
	size_t length = token->end - token->start;

	if (token->kind == TOKEN_QUOTED_NAME && writer->lexer.is_mysql)
		return memchr(token->start, '\'', length) || memchr(token->start, '"', length);
	return token->kind == TOKEN_WORD && !token->follows_space &&
	       writer->previous.kind == TOKEN_STRING;
}

static void write_cut(struct writer *writer)
{
	writer->out->length = MIN(writer->out->length, writer->shown_when_cut);
	if (writer->out->length)
		buffer_add_text(writer->out, " ...");
}

/* Text that has been freed, or other data in its place, is most unlikely to pass. */
static bool begins_as_statement(struct lexer lexer)
{
	struct token token;

	do
		token = lexer_next(&lexer);
	while (token_is_symbol(&token, '(') || token_is_symbol(&token, '{'));
	return token_is_among(&token, first_words);
}

/* Returns the lexer as it ended. */
static struct lexer write_statement(struct lexer lexer, struct buffer *out)
{
	struct writer writer = { .lexer = lexer, .out = out, .folds_from = lexer.next };

	out->length = 0;
	for (;;) {
		struct token token = lexer_next(&writer.lexer);
		/* Half of a word could be the start of a literal, as in TRU or _utf. */
		bool is_at_cut = lexer.is_cut && token.end == lexer.end && !is_value(&token);

		if (is_at_cut || token.kind == TOKEN_UNSAFE || is_suspect(&writer, &token)) {
			write_cut(&writer);
			break;
		}
		if (token.kind == TOKEN_END || !write_token(&writer, token))
			break;
	}
	/* What was left unwritten can still show that the reading was wrong. */
	while (writer.lexer.next < writer.lexer.end)
		lexer_next(&writer.lexer);
	return writer.lexer;
}

void sql_normalise(const struct sql *sql, struct buffer *out)
{
	struct lexer lexer = lexer_start(sql, reading_usual(sql->dialect));

	out->length = 0;
	if (!begins_as_statement(lexer))
		return;
	lexer = write_statement(lexer, out);
	if (lexer.depends_on_reading || lexer.is_malformed)
		write_statement(readings_agree(sql), out);
}
