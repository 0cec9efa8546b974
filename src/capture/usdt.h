/*
 * USDT probes, which libbpf plants as a perf event for each place. The kernel raises a probe's
 * semaphore wherever it plants the trap, and lowers it when the event is closed, however we end.
 */
#pragma once

#include "capture/program.h"

/* A uprobe's `config` has the semaphore's offset in the file from this bit on. */
#define USDT_SEMAPHORE_SHIFT 32

/* Sizes libbpf's maps, or leaves them out. */
void usdt_configure(struct tgprof_bpf *skeleton, const struct program_options *options,
		    const struct event_list *list);

/* Plants every USDT probe of the list in a process, or with 0 in every user of their files. */
int usdt_plant(struct program *program, const struct event_list *list, u32 pid);
void usdt_remove_all(struct program *program);

/* Removes them too, but leaves a long wait for the kernel to a child process. */
void usdt_deinit(struct program *program);
