#include "query/query.h"

#include "query/normalise.h"

void query_reader_deinit(struct query_reader *reader)
{
	free(reader->text.data);
}

/* The last byte that was copied shows whether the statement ends before it. */
static struct sql sql_of(const struct statement *statement)
{
	struct sql sql = { .text = statement->text,
			   .length = statement->length - 1,
			   .dialect = statement->dialect };
	bool is_full = statement->length == STATEMENT_BYTES;
	char last = statement->text[sql.length];

	if (sql.dialect == DIALECT_POSTGRESQL) {
		sql.length = strnlen(sql.text, sql.length);
		sql.is_cut = sql.length == statement->length - 1 && (is_full || last);
	} else {
		/* One of several statements is followed by the rest. */
		sql.is_cut = is_full || (last && !strchr("; \t\r\n", last));
	}
	return sql;
}

const char *query_of(struct query_reader *reader, const struct statement *statement)
{
	if (!statement->length)
		return NULL;

	struct sql sql = sql_of(statement);

	sql_normalise(&sql, &reader->text);
	return reader->text.length ? buffer_text(&reader->text) : NULL;
}
