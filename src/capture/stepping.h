/*
 * On arm64 a watchpoint traps before its instruction, which the kernel must then step over. Until a
 * fix in Linux 6.6, which stable series took too, it does not if the watchpoint has a BPF program,
 * and any process that touches the address traps without end.
 */
#pragma once

#include "capture/program.h"

/* Refuses to sample the watchpoint on a kernel without the fix. */
int stepping_check(const struct program *program, const struct event *watchpoint, u64 cookie);
