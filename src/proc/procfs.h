/* What /proc says about a process. */
#pragma once

#include "base/alloc.h"
#include "model/change.h"

struct ids {
	ARRAY(u32) all;
};

/* Appends the numeric names in a directory such as /proc or /proc/PID/task. */
void procfs_list(struct ids *ids, const char *directory);

/* Returns the last number on a line of /proc/ID/status, such as "Tgid" or "NSpid"; else -1. */
long procfs_status(u32 id, const char *key);

/* These return 0 if the process is gone. Columns are numbered as in proc(5). */
u64 procfs_stat_column(u32 pid, int wanted);
u32 procfs_parent(u32 pid);
u64 procfs_start_time(u32 pid); /* Unix nanoseconds */

/* False for a thread that has exited, and for a kernel thread. */
bool procfs_has_memory(u32 tid);

/* Returns a thread that still has the process's memory, which the main one may not; else 0. */
u32 procfs_live_thread(u32 pid);

/* Whether a process is on its way out as a whole, though some threads may still be there. */
bool procfs_is_dying(u32 pid);

/* False once every thread has exited, even if nobody has reaped the process. */
bool procfs_is_alive(u32 pid);

/* Parses one line of /proc/PID/maps. `mapping->path` points into the line. */
bool procfs_parse_mapping(char *line, struct reported_mapping *mapping);

/* Moves through the text of /proc/PID/maps to the next file that is mapped to run, if any. */
bool procfs_next_code_file(char **rest, struct reported_mapping *mapping);
