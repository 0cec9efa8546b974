/*
 * Recognises a database server's executable, and derives where it keeps the running statement.
 * That takes only what servers export for their plugins, so it works when they are stripped.
 */
#pragma once

#include "base/util.h"
#include "bpf/records.h"

struct executable {
	u64 key;			    /* see executable_key(); 0 if it is no ELF file */
	struct statement_location location; /* zeroed unless it was derived */
	const char *obstacle;		    /* for a database, why it could not be */
};

struct executable database_examine(int fd);
