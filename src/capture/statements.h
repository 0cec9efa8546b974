/* Tells BPF where each database keeps the statement that a thread is running. */
#pragma once

#include "capture/program.h"

/* Before the object is loaded. */
void statements_configure(struct tgprof_bpf *skeleton, bool is_wanted);

/* `executable` is an executable_key(). Returns 0, or a negative errno. */
int statements_add_database(const struct program *program, u64 executable,
			    const struct statement_location *location);
void statements_remove_database(const struct program *program, u64 executable);
