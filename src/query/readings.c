#include "query/readings.h"

#define MAX_READINGS (3 * CHARSET_COUNT)

struct reading reading_usual(enum dialect dialect)
{
	return (struct reading){ .escapes_in_single = dialect == DIALECT_MYSQL,
				 .escapes_in_double = dialect == DIALECT_MYSQL };
}

static bool is_ascii(const struct sql *sql)
{
	for (size_t i = 0; i < sql->length; i++) {
		if (sql->text[i] & 0x80)
			return false;
	}
	return true;
}

/* PostgreSQL has converted the text to the server's encoding, which is always ASCII-safe. */
static size_t list_readings(const struct sql *sql, struct reading *readings)
{
	bool is_mysql = sql->dialect == DIALECT_MYSQL;
	int charsets = is_mysql && !is_ascii(sql) ? CHARSET_COUNT : 1;
	size_t count = 0;

	for (int charset = 0; charset < charsets; charset++) {
		struct reading reading = { .charset = charset };

		readings[count++] = reading; /* NO_BACKSLASH_ESCAPES, or the standard */
		reading.escapes_in_single = true;
		readings[count++] = reading; /* ANSI_QUOTES, or standard_conforming_strings=off */
		reading.escapes_in_double = true;
		if (is_mysql)
			readings[count++] = reading;
	}
	return count;
}

static bool is_well_formed(struct lexer lexer)
{
	while (lexer.next < lexer.end && !lexer.is_malformed)
		lexer_next(&lexer);
	return !lexer.is_malformed;
}

static const u8 *first_disagreement(struct lexer one, struct lexer other)
{
	for (;;) {
		struct token ours = lexer_next(&one), theirs = lexer_next(&other);

		if (token_is_last(&ours) || ours.kind != theirs.kind || ours.end != theirs.end)
			return MIN(ours.start, theirs.start);
	}
}

static const u8 *first_string(struct lexer lexer)
{
	for (;;) {
		struct token token = lexer_next(&lexer);

		if (token_is_last(&token) || token.kind == TOKEN_STRING ||
		    (token.kind == TOKEN_QUOTED_NAME && lexer.is_malformed))
			return token.start;
	}
}

struct lexer readings_agree(const struct sql *sql)
{
	struct lexer agreed = lexer_start(sql, reading_usual(sql->dialect));
	struct reading readings[MAX_READINGS];
	size_t count = list_readings(sql, readings);
	bool has_found_one = false;

	for (size_t i = 0; i < count; i++) {
		struct lexer lexer = lexer_start(sql, readings[i]);

		if (!is_well_formed(lexer))
			continue;
		if (has_found_one)
			agreed.unsafe_from = first_disagreement(agreed, lexer);
		else
			agreed = lexer;
		has_found_one = true;
	}
	/* The client has failed to escape a quote, so its values are inside out from there on. */
	if (!has_found_one)
		agreed.unsafe_from = first_string(agreed);
	return agreed;
}
