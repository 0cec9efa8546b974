/*
 * The machine that a recording was made on, as a host for the resolver. It uses what this machine
 * has only where that is shown to be the same.
 */
#pragma once

#include "perfdata/kernel.h"
#include "perfdata/threads.h"
#include "proc/host.h"

struct machine {
	struct host host;
	const struct recording *recording;
	u64 time; /* of the latest record */
	struct threads threads;
	struct table cgroup_paths; /* by id */
	struct recorded_kernel kernel;

	struct buffer vdso;
	struct pool unmatched, unidentified; /* the paths of files that were not used */
};

void machine_init(struct machine *machine, const struct recording *recording);
void machine_deinit(struct machine *machine);

/* A mapping's `device`. It includes the inode's generation, so that a reused number is told apart.
 */
u64 machine_device(u32 major, u32 minor, u32 generation);

/* The `device` of a file that had been deleted, of which its path then tells nothing. */
#define DELETED_DEVICE UINT64_MAX

/* Says what went unnamed because this machine's copy could not be trusted. */
void machine_report(const struct machine *machine);
