/* A statement as BPF copied it. The first byte chooses the dialect, and whether it was cut short.
 */
#include "fuzz.h"
#include "query/normalise.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	if (!size)
		return 0;

	struct sql sql = { .text = (const char *)data + 1,
			   .length = size - 1,
			   .dialect = data[0] & 1 ? DIALECT_POSTGRESQL : DIALECT_MYSQL,
			   .is_cut = data[0] & 2 };
	struct buffer out = {};

	sql_normalise(&sql, &out);

	/* A quote can only be in one of PostgreSQL's quoted names. */
	const char *text = buffer_text(&out);

	if (strchr(text, '\'') && (sql.dialect == DIALECT_MYSQL || !strchr(text, '"')))
		abort();
	free(out.data);
	return 0;
}
