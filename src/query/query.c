#include "query/query.h"

void query_reader_deinit(struct query_reader *reader)
{
	free(reader->text.data);
}

const char *query_of(struct query_reader *reader UNUSED, const struct statement *statement UNUSED)
{
	return NULL;
}
