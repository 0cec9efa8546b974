/* Where a database keeps the SQL statement that a thread is running, and what BPF copies of it. */
#pragma once

#include <linux/types.h>

#define STATEMENT_BYTES 2048 /* a power of two */
#define MAX_DATABASES 256

enum dialect {
	DIALECT_NONE,
	DIALECT_MYSQL, /* and MariaDB */
	DIALECT_POSTGRESQL,
};

/* It holds for every process of an executable, wherever that is loaded. */
struct statement_location {
	/*
	 * PostgreSQL: from the start of the code to the pointer to the text. MySQL: from the thread
	 * pointer to the pointer to the connection.
	 */
	__s64 root;
	__u32 in_connection; /* MySQL: the offset of the pointer to the text, and then its length */
	__u32 dialect;
};

/*
 * Executables are told apart by the sizes that execve notes down. Unlike an inode, those are the
 * same on every file system and in every container, and a fork keeps them.
 */
static inline __u64 executable_key(__u64 start_code, __u64 end_code, __u64 start_data,
				   __u64 end_data)
{
	const __u64 odd = 0x9e3779b97f4a7c15;

	return ((end_code - start_code) * odd + start_data - start_code) * odd + end_data -
	       start_data;
}

/* The text includes the byte that follows the statement, unless it was cut short before that. */
struct statement {
	__u32 length;	  /* of what is in use of `text`; 0 between statements */
	__u32 dialect;	  /* DIALECT_NONE unless the executable is a known database */
	__u64 executable; /* its key, or 0 for a task that has none */
	char text[STATEMENT_BYTES];
};
