/* What BPF copies of the SQL statement that a thread is running. */
#pragma once

#include <linux/types.h>

#define STATEMENT_BYTES 2040

struct statement {
	__u32 length; /* of what is in use of `text` */
	__u32 flags;
	char text[STATEMENT_BYTES];
};
