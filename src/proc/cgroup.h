/* The cgroup v2 hierarchy: target directories, their processes, and the paths of cgroup ids. */
#pragma once

#include "base/table.h"
#include "proc/procfs.h"

struct cgroup {
	int fd;
	u64 id;
	char *directory;
	char *path; /* as /proc/PID/cgroup gives it */
};

int cgroup_open(struct cgroup *cgroup, const char *directory);
void cgroup_close(struct cgroup *cgroup);
bool cgroup_is_removed(const struct cgroup *cgroup);

/* Appends the processes in the cgroup and below it. */
void cgroup_list_processes(const struct cgroup *cgroup, struct ids *pids);

/* Returns a task's path, to be freed, or NULL if the task is gone. */
char *cgroup_of_task(u32 id);
bool cgroup_contains(const struct cgroup *cgroup, const char *path);

struct cgroup_mount {
	char *directory; /* NULL if cgroup v2 is not mounted */
	char *path;	 /* of the cgroup that is mounted there */
};

/* Finds the mount that holds `directory`, or the first one if that is NULL. */
struct cgroup_mount cgroup_find_mount(const char *directory);
void cgroup_mount_deinit(struct cgroup_mount *mount);

/* Zeroed, it is empty. */
struct cgroup_names {
	struct table recent, older; /* by id; when the first is full, it takes the second's place */
	bool is_open;
	struct cgroup_mount mount;
	bool trusts_reports; /* the kernel's reports of new cgroups give the paths that we see */
};

/* Takes the kernel's report of a new cgroup. */
void cgroup_names_add(struct cgroup_names *names, u64 id, const char *path);

/*
 * `tid` was in the cgroup. Returns NULL if it was neither reported nor is still there. Valid until
 * the next call.
 */
const char *cgroup_name(struct cgroup_names *names, u64 id, u32 tid);
void cgroup_names_deinit(struct cgroup_names *names);
