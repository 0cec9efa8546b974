/*
 * Everything that the resolver asks of the machine that the samples came from. proc/live.h answers
 * for this one. Another implementation embeds a host first in its own struct, calls host_init(),
 * and replaces the answers that it knows.
 */
#pragma once

#include "bpf/records.h"
#include "model/change.h"
#include "proc/root.h"

#define MAX_CAUGHT_RUNS 64

/* A process's mappings, in order of address. Zeroed, it is empty. */
struct mapping_list {
	ARRAY(struct reported_mapping) all;
	u32 tid;	/* a live thread, through which the files can be reached */
	char *text;	/* what the paths point into, or NULL */
	bool is_denied; /* the process is there, but we may not look */
};

void mapping_list_deinit(struct mapping_list *list);

/* A file as its mapping was reported, and where a thread has it mapped. */
struct file_request {
	const char *path; /* without " (deleted)" */
	u64 device, inode;
	const char *build_id; /* NULL unless the mapping carried one */
	u32 tid;
	u64 start, end;
};

/* Where a process's perf map would be, and what tells it from one that another process left. */
struct perf_map_location {
	struct root *root; /* a reference, which the caller takes over */
	char *path;	   /* to be freed */
	uid_t owner;	   /* besides root */
	u64 not_before;	   /* Unix nanoseconds; a file that was last written earlier is stale */
};

/* Each comment ends with the default, which is what a host that knows nothing would say. */
struct host {
	/* The present, on the samples' clock. By default 0, and the latest sample stands for it. */
	u64 (*now)(struct host *host);
	/* What to add to the samples' clock for Unix time, as of now. By default 0. */
	s64 (*wall_offset)(struct host *host);

	/* Whether a process is, or may be, one whose samples will come. By default true. */
	bool (*is_target)(struct host *host, u32 pid);
	/* Whether a process has gone for good, so that it can be forgotten. By default false. */
	bool (*is_gone)(struct host *host, u32 pid);
	/* Fills a zeroed list with the mappings that a process has now. By default none. */
	void (*read_mappings)(struct host *host, u32 pid, struct mapping_list *list);
	/*
	 * Passes every change up to now to the resolver, which is in the middle of a sample and
	 * must tell which of the mappings that it has just read are newer. By default none.
	 */
	void (*read_changes)(struct host *host);
	/* Reads all of `size` bytes, as they are now. By default it fails. */
	bool (*read_memory)(struct host *host, u32 tid, u64 address, void *buffer, size_t size);

	/*
	 * Returns a descriptor, which may be O_PATH, for the very file that was mapped, and fills
	 * `status`; or returns -1, as it does by default. Either way it may set `*root` to a
	 * reference to the root in which to look for the file's debug information.
	 */
	int (*locate_file)(struct host *host, const struct file_request *request,
			   struct stat *status, struct root **root);
	/* Returns false, as it does by default, if the process can have no perf map. */
	bool (*find_perf_map)(struct host *host, u32 pid, u32 tid,
			      struct perf_map_location *location);
	/* The ELF image of a 64-bit process's vDSO, which the caller copies. By default NULL. */
	const void *(*vdso)(struct host *host, size_t *size);

	/*
	 * Returns "name+0x10/0x40 [module]", as the kernel prints an address, or " [module]" where
	 * only that is known. It is valid until the next call. By default NULL.
	 */
	const char *(*kernel_name)(struct host *host, u64 address);
	/* The path of a cgroup that `tid` was in, valid until the next call. By default NULL. */
	const char *(*cgroup_name)(struct host *host, u64 id, u32 tid);
	/* Hears of a new cgroup, which may be gone before its samples come. By default it is deaf.
	 */
	void (*add_cgroup)(struct host *host, u64 id, const char *path);
	/* The NUMA node that a page is on now. By default NODE_UNKNOWN. */
	int (*node_of_page)(struct host *host, u32 tid, u64 page);
	/*
	 * Waits for a thread's next few runs of the instruction at `ip`, and returns for how many
	 * it has filled in `registers`. By default 0.
	 */
	u32 (*catch_runs)(struct host *host, u32 tid, u64 ip, u32 wanted, u64 patience_ns,
			  u64 registers[][REGISTER_WORDS]);

	/*
	 * Whether a file must be located as soon as it is mapped as code, before it is deleted or
	 * replaced. By default it is located only once a sample needs it.
	 */
	bool files_can_vanish;
	struct roots roots;    /* for root_get() */
	struct root *own_root; /* tgprof's, where debug files are looked for last */
};

void host_init(struct host *host);

/* Call it after the resolver is gone, as that holds references to roots. */
void host_deinit(struct host *host);
