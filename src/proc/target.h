/* What the user asked to profile, checked against the machine. */
#pragma once

#include "bpf/records.h"
#include "proc/cgroup.h"
#include "proc/command.h"
#include "proc/file.h"

struct target_options {
	struct ids pids, tids;
	ARRAY(const char *) cgroups;
	bool children, all;
	char **command;
};

/* A process, or a thread of one, that was named. Its descriptors outlast any reuse of the id. */
struct named_task {
	u32 pid, tid; /* `tid` is 0 for a whole process */
	int pidfd, thread_directory;
};

struct target {
	enum filter_mode mode;
	bool follows_children;
	ARRAY(struct named_task) tasks;
	ARRAY(struct cgroup) cgroups;
	struct command command;
	u32 survivor;		   /* a descendant that was alive when last asked */
	u64 *members;		   /* BPF's bits, once target_mark() has filled it */
	struct attachment uprobes; /* those that are planted in its processes alone */
};

/* `command` was prepared if the options have one. The target takes it over, even on failure. */
int target_init(struct target *target, const struct target_options *options,
		const struct command *command);
void target_deinit(struct target *target);

/* Whether no process can join it. */
static inline bool target_has_fixed_processes(const struct target *target)
{
	return target->tasks.count && !target->follows_children;
}

/* Enters the target in BPF's member table. BPF must be watching forks already. */
void target_mark(struct target *target, u64 *members);

/* Appends the processes that are in the target now. With -a, none. */
void target_list_processes(const struct target *target, struct ids *pids);

/* Says yes when it cannot tell, as for a process that has exited. */
bool target_covers(const struct target *target, u32 pid);

/* Whether everything has exited or been removed. A launched command's descendants do not count. */
bool target_is_gone(struct target *target);

/* Returns a phrase such as "pid 812 and its children", to be freed. */
char *target_describe(const struct target *target);
