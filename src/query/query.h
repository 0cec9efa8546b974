/* Makes a sample's `query` of the statement that BPF copied. */
#pragma once

#include "base/buffer.h"
#include "bpf/records.h"

/* Zeroed, it is ready. */
struct query_reader {
	struct buffer text;
};

void query_reader_deinit(struct query_reader *reader);

/* Returns NULL if no statement was running. The text is valid until the next call. */
const char *query_of(struct query_reader *reader, const struct statement *statement);
