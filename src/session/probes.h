/* Finds the functions that probes name, and attaches whatever is attached once for all CPUs. */
#pragma once

#include "capture/capture.h"
#include "proc/target.h"

/* Completes the attributes of each uprobe and kprobe, and refuses what could harm a process. */
int probes_resolve(struct event_list *events, const struct target *target);

int probes_attach(struct capture *capture, struct target *target);

/* A uprobe for one process depends on its main thread. This keeps it going when that exits. */
int probes_follow_threads(struct capture *capture, struct target *target);
