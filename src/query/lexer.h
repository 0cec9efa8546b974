/* Splits SQL into tokens, just finely enough to tell what is a literal. */
#pragma once

#include "base/util.h"
#include "bpf/records.h"

/* The client character sets in which a backslash or a backtick can be half of a character. */
enum charset {
	CHARSET_ASCII_SAFE,
	CHARSET_GBK,
	CHARSET_BIG5,
	CHARSET_SJIS,
	CHARSET_COUNT
};

/* The settings of a session that decide where a quotation ends. */
struct reading {
	bool escapes_in_single, escapes_in_double; /* whether a backslash escapes, in '' and "" */
	enum charset charset;
};

struct sql {
	const char *text;
	size_t length;
	enum dialect dialect;
	bool is_cut;
};

enum token_kind {
	TOKEN_END,
	TOKEN_WORD,
	TOKEN_QUOTED_NAME,
	TOKEN_NUMBER, /* or a parameter */
	TOKEN_STRING,
	TOKEN_SYMBOL, /* one byte */
	TOKEN_COMMENT,
	TOKEN_UNSAFE, /* all the rest, of which any part may be a literal */
};

struct token {
	enum token_kind kind;
	const u8 *start, *end;
	bool follows_space; /* or a comment */
};

/* It may be copied, to look ahead. */
struct lexer {
	const u8 *next, *end;
	const u8 *unsafe_from;
	bool is_mysql, is_cut;
	struct reading reading;
	bool follows_escape_string;

	bool depends_on_reading; /* another one might have given other tokens */
	bool is_malformed;	 /* no server would accept the text in this reading */
};

struct lexer lexer_start(const struct sql *sql, struct reading reading);

/* Skips white space and comments. */
struct token lexer_next(struct lexer *lexer);

static inline bool token_is_last(const struct token *token)
{
	return token->kind == TOKEN_END || token->kind == TOKEN_UNSAFE;
}

static inline bool token_is_symbol(const struct token *token, char symbol)
{
	return token->kind == TOKEN_SYMBOL && *token->start == (u8)symbol;
}

/* `keyword` is in lower case. Inlined, so that its length is known when compiling. */
static inline __attribute__((always_inline)) bool token_is(const struct token *token,
							   const char *keyword)
{
	size_t length = strlen(keyword);

	return token->kind == TOKEN_WORD && (size_t)(token->end - token->start) == length &&
	       (*token->start | ' ') == *keyword &&
	       !strncasecmp((const char *)token->start, keyword, length);
}

/* `keywords` ends with NULL. */
bool token_is_among(const struct token *token, const char *const *keywords);

static inline bool is_name_start(u8 byte)
{
	return (u8)((byte | ' ') - 'a') < 26 || byte == '_' || byte >= 0x80;
}
