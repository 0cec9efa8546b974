/* For --queries: finds the databases among the targets' executables, and tells BPF of them. */
#pragma once

#include "base/table.h"
#include "session/run.h"

/* Zeroed, it does nothing. */
struct queries {
	const struct run *run;
	struct table files;	  /* those that have been examined */
	struct table executables; /* what came of that, by executable_key() */
	u32 given_up_pid;	  /* the latest whose samples led to no executable */
	bool has_database, has_explained, was_denied;
};

/* Follows run_open(), and examines the processes that exist. */
void queries_init(struct queries *queries, const struct run *run);
void queries_deinit(struct queries *queries);

/* An exec is heard of at once, long before a server could run its first statement. */
void queries_see_change(struct queries *queries, const struct change *change);

/* Catches what became a target without an exec, as by moving into a cgroup. */
void queries_see_record(struct queries *queries, const struct record *record);

/* Says why no sample has a query, if that is so and has not been said. */
void queries_explain(const struct queries *queries);
