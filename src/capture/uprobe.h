/*
 * Uprobes that only some processes trap on. The kernel plants them through one thread of each, and
 * loses track of the process when that thread exits.
 *
 * From Linux 6.13 a BPF link keeps the traps that it has planted, and only later mappings need
 * help. Before that a perf event is all there is, and its traps go with the thread. It cannot be
 * inherited: the kernel would read its path from the target's memory, and fail the clone.
 */
#pragma once

#include "capture/sources.h"

struct uprobes;

/* The descriptors go into the sources' global list. */
struct uprobes *uprobes_create(struct sources *sources);
void uprobes_destroy(void *uprobes);

/* Plants every uprobe of the event list in a process, through its main thread. Call it once. */
int uprobes_add_process(struct uprobes *uprobes, u32 pid);

/* In place of that, for a target whose processes come and go: every user of a file traps. */
int uprobes_add_everyone(struct uprobes *uprobes);

/* Adds a site in any file to an event, in one process, during the run. */
int uprobes_add_site(struct uprobes *uprobes, u32 event, const struct probe_site *site, u32 pid);

/* Returns a process whose main thread has gone, until uprobes_dismiss(); or 0. */
u32 uprobes_find_orphan(struct uprobes *uprobes);
void uprobes_dismiss(struct uprobes *uprobes, u32 pid);

/* The time since uprobes_find_orphan() last found none. */
u64 uprobes_ns_since_all_alive(const struct uprobes *uprobes);

/* Whether hits keep coming from code that was mapped before the main thread exited. */
bool uprobes_outlive_thread(const struct uprobes *uprobes);

/* Plants them in every user of their files, which no thread's exit undoes. */
int uprobes_plant_everywhere(struct uprobes *uprobes);
