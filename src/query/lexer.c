#include "query/lexer.h"

struct lexer lexer_start(const struct sql *sql, struct reading reading)
{
	const u8 *text = (const u8 *)sql->text;

	return (struct lexer){ .next = text,
			       .end = text + sql->length,
			       .unsafe_from = text + sql->length,
			       .is_mysql = sql->dialect == DIALECT_MYSQL,
			       .is_cut = sql->is_cut,
			       .reading = reading };
}

bool token_is_among(const struct token *token, const char *const *keywords)
{
	for (; token->kind == TOKEN_WORD && *keywords; keywords++) {
		if ((*token->start | ' ') == **keywords && token_is(token, *keywords))
			return true;
	}
	return false;
}

/* Gives a NUL past the end. */
static u8 peek(const struct lexer *lexer, size_t ahead)
{
	return ahead < (size_t)(lexer->end - lexer->next) ? lexer->next[ahead] : 0;
}

static bool is_space(u8 byte)
{
	return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static bool is_digit(u8 byte)
{
	return byte >= '0' && byte <= '9';
}

static bool is_alphanumeric(u8 byte)
{
	return is_name_start(byte) || is_digit(byte);
}

static bool is_pair(enum charset charset, u8 lead, u8 trail)
{
	if (trail < 0x40 || trail == 0x7f || trail == 0xff)
		return false;
	switch (charset) {
	case CHARSET_GBK:
		return lead >= 0x81 && lead <= 0xfe;
	case CHARSET_BIG5:
		return lead >= 0xa1 && lead <= 0xf9 && (trail < 0x7f || trail >= 0xa1);
	case CHARSET_SJIS:
		return ((lead >= 0x81 && lead <= 0x9f) || (lead >= 0xe0 && lead <= 0xfc)) &&
		       trail <= 0xfc;
	default:
		return false;
	}
}

/* Returns 0 unless a whole UTF-8 sequence of several bytes comes next. */
static size_t utf8_length(const struct lexer *lexer)
{
	u8 lead = *lexer->next;
	size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;

	for (size_t i = 1; i < length; i++) {
		if ((peek(lexer, i) & 0xc0) != 0x80)
			return 0;
	}
	return lead >= 0xc2 ? length : 0;
}

/* In a name, what looks like UTF-8 is taken for it, or most quoted Chinese names would be unsafe.
 */
static void skip_character(struct lexer *lexer, bool is_in_name)
{
	size_t length = 0;

	if (*lexer->next >= 0x80 && lexer->reading.charset != CHARSET_ASCII_SAFE) {
		length = is_in_name ? utf8_length(lexer) : 0;
		if (!length && is_pair(lexer->reading.charset, *lexer->next, peek(lexer, 1)))
			length = 2;
	}
	lexer->next += MAX(length, 1);
}

static void run_off_the_end(struct lexer *lexer)
{
	lexer->next = lexer->end;
	lexer->is_malformed |= !lexer->is_cut;
}

static void skip_quotation(struct lexer *lexer, bool has_escapes)
{
	u8 quote = *lexer->next++;

	while (lexer->next < lexer->end) {
		u8 byte = *lexer->next;

		if (byte == quote) {
			u8 before = lexer->next[-1];

			lexer->depends_on_reading |= quote == '`' ? before >= 0x80 : before == '\\';
			if (peek(lexer, 1) != quote) {
				lexer->next++;
				return;
			}
			lexer->next += 2;
		} else if (byte == '\\' && has_escapes && lexer->next + 1 < lexer->end) {
			lexer->depends_on_reading |= lexer->next[1] == quote;
			lexer->next += 2;
		} else {
			skip_character(lexer, quote == '`');
		}
	}
	run_off_the_end(lexer);
}

/* PostgreSQL continues an E'' string, escapes and all, with a plain one on the next line. */
static enum token_kind scan_string(struct lexer *lexer)
{
	skip_quotation(lexer, lexer->reading.escapes_in_single || lexer->follows_escape_string);
	return TOKEN_STRING;
}

/* As in N'', x'', E'', and MySQL's _utf8'' and _binary ''. Returns the bytes up to the quote. */
static size_t string_prefix(const struct lexer *lexer, const u8 *word)
{
	size_t length = lexer->next - word;

	if (lexer->is_mysql && *word == '_' && peek(lexer, 0) == ' ' && peek(lexer, 1) == '\'')
		return length + 1;
	if (lexer->is_mysql && *word == '_' && peek(lexer, 0) == '\'')
		return length;
	if (length != 1)
		return 0;
	if (!lexer->is_mysql && (*word | ' ') == 'u' && peek(lexer, 0) == '&' &&
	    peek(lexer, 1) == '\'')
		return 2;
	return peek(lexer, 0) == '\'' && strchr(lexer->is_mysql ? "bnx" : "benx", *word | ' ');
}

static enum token_kind scan_word(struct lexer *lexer)
{
	const u8 *word = lexer->next;

	while (lexer->next < lexer->end && (is_alphanumeric(*lexer->next) || *lexer->next == '$'))
		skip_character(lexer, true);
	lexer->depends_on_reading |= lexer->next[-1] >= 0x80 && peek(lexer, 0) == '`';

	size_t prefix = string_prefix(lexer, word);

	if (!prefix)
		return TOKEN_WORD;
	lexer->next = word + prefix;
	if (lexer->is_mysql)
		return scan_string(lexer);
	/* Of the others, only N'' heeds standard_conforming_strings. */
	lexer->follows_escape_string = (*word | ' ') == 'e';
	skip_quotation(lexer, lexer->follows_escape_string ||
				      ((*word | ' ') == 'n' && lexer->reading.escapes_in_single));
	return TOKEN_STRING;
}

/* Takes every letter too, which covers 0x1F, 0b1, 1e5 and 1_000, and hides a name like 1st. */
static enum token_kind scan_number(struct lexer *lexer)
{
	bool is_hexadecimal = *lexer->next == '0' && (peek(lexer, 1) | ' ') == 'x';

	for (lexer->next++;;) {
		u8 byte = peek(lexer, 0);
		bool is_exponents_sign = (byte == '-' || byte == '+') && !is_hexadecimal &&
					 (lexer->next[-1] | ' ') == 'e' && is_digit(peek(lexer, 1));

		if (!is_alphanumeric(byte) && byte != '.' && !is_exponents_sign)
			return TOKEN_NUMBER;
		skip_character(lexer, true);
	}
}

static enum token_kind scan_dollar(struct lexer *lexer)
{
	const u8 *tag = lexer->next;
	size_t length = 1;

	if (!lexer->is_mysql && is_digit(peek(lexer, 1)))
		return scan_number(lexer);
	while (is_alphanumeric(peek(lexer, length)))
		length++;
	if (peek(lexer, length++) != '$')
		return scan_word(lexer);
	/* This starts a string in recent MySQL, and is a name in MariaDB. */
	if (lexer->is_mysql)
		return TOKEN_UNSAFE;

	const u8 *closing = memmem(tag + length, lexer->end - tag - length, tag, length);

	if (closing)
		lexer->next = closing + length;
	else
		run_off_the_end(lexer);
	return TOKEN_STRING;
}

static enum token_kind scan_line_comment(struct lexer *lexer)
{
	for (u8 byte; (byte = peek(lexer, 0)) && byte != '\n'; lexer->next++) {
		if (byte == '\r' && !lexer->is_mysql)
			break;
	}
	return TOKEN_COMMENT;
}

/*
 * MySQL reads a hint, or a comment with a version that it has reached, as code. Returns whether
 * that code surely ends where the comment would.
 */
static bool ends_as_comment(const u8 *next, const u8 *end)
{
	u8 open_quote = 0;

	for (; next < end; next++) {
		bool is_quote = *next == '\'' || *next == '"' || *next == '`';
		bool starts_comment = *next == '#' || (*next == '-' && next[1] == '-');

		if (*next == '\\' || (*next == '/' && next[1] == '*') ||
		    (*next >= 0x80 && next[1] == '`') || (!open_quote && starts_comment))
			return false;
		if (is_quote && (!open_quote || *next == open_quote))
			open_quote = open_quote ? 0 : *next;
	}
	return !open_quote;
}

static enum token_kind scan_block_comment(struct lexer *lexer)
{
	const u8 *body = lexer->next += 2;
	bool may_be_code = lexer->is_mysql && (peek(lexer, 0) == '!' || peek(lexer, 0) == '+' ||
					       (peek(lexer, 0) == 'M' && peek(lexer, 1) == '!'));

	for (u32 depth = 1; depth;) {
		if (lexer->next == lexer->end)
			return TOKEN_COMMENT;

		bool closes = *lexer->next == '*' && peek(lexer, 1) == '/';
		bool opens = *lexer->next == '/' && peek(lexer, 1) == '*' && !lexer->is_mysql;

		depth += opens - closes;
		lexer->next += opens || closes ? 2 : 1;
	}
	return may_be_code && !ends_as_comment(body, lexer->next - 2) ? TOKEN_UNSAFE :
									TOKEN_COMMENT;
}

static enum token_kind scan_symbol(struct lexer *lexer)
{
	u8 byte = *lexer->next++;

	if (byte == '?' && lexer->is_mysql)
		return TOKEN_NUMBER;
	/* Text goes on past a NUL when its length was read in the middle of being changed. */
	if (byte == '\0')
		return TOKEN_END;
	if (byte < ' ' || byte == 0x7f)
		return TOKEN_UNSAFE;
	if (byte != '\\')
		return TOKEN_SYMBOL;
	if (lexer->is_mysql && peek(lexer, 0) == 'N') {
		lexer->next++;
		return TOKEN_NUMBER;
	}
	lexer->is_malformed |= lexer->next < lexer->end || !lexer->is_cut;
	return TOKEN_UNSAFE;
}

static enum token_kind scan(struct lexer *lexer)
{
	u8 byte = *lexer->next, following = peek(lexer, 1);

	if (is_name_start(byte))
		return scan_word(lexer);
	if (is_digit(byte) || (byte == '.' && is_digit(following)))
		return scan_number(lexer);
	if (byte == '\'')
		return scan_string(lexer);
	/* With ANSI_QUOTES it is a name in MySQL too, but there is no telling. */
	if (byte == '"') {
		skip_quotation(lexer, lexer->reading.escapes_in_double);
		return lexer->is_mysql ? TOKEN_STRING : TOKEN_QUOTED_NAME;
	}
	if (byte == '`' && lexer->is_mysql) {
		skip_quotation(lexer, false);
		return TOKEN_QUOTED_NAME;
	}
	if (byte == '$')
		return scan_dollar(lexer);
	if (byte == '/' && following == '*')
		return scan_block_comment(lexer);
	if (byte == '#' && lexer->is_mysql)
		return scan_line_comment(lexer);
	if (byte == '-' && following == '-' &&
	    (!lexer->is_mysql || peek(lexer, 2) <= ' ' || peek(lexer, 2) == 0x7f))
		return scan_line_comment(lexer);
	return scan_symbol(lexer);
}

struct token lexer_next(struct lexer *lexer)
{
	const u8 *previous_end = lexer->next;
	struct token token;

	do {
		while (lexer->next < lexer->end && is_space(*lexer->next))
			lexer->next++;
		token.start = lexer->next;
		if (lexer->next < lexer->unsafe_from)
			token.kind = scan(lexer);
		else
			token.kind = lexer->next == lexer->end ? TOKEN_END : TOKEN_UNSAFE;
	} while (token.kind == TOKEN_COMMENT);
	if (token_is_last(&token))
		lexer->next = lexer->end;
	lexer->follows_escape_string &= token.kind == TOKEN_STRING;
	token.end = lexer->next;
	token.follows_space = token.start != previous_end;
	return token;
}
