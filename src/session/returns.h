/*
 * A function that jumps into unknown code can be timed only where it comes back. BPF reports each
 * new place that such a function is called from, and this probes the instruction after that call.
 */
#pragma once

#include "session/run.h"

#define MAX_LEARNED_SITES 128

/* Zeroed, it is ready. */
struct returns {
	ARRAY(struct known_binary) binaries;
	size_t planted;
};

/* Takes a RECORD_CALLER. A place that cannot be probed leaves its calls counted as unfinished. */
void returns_follow(struct returns *returns, struct run *run, const struct record *record);
void returns_deinit(struct returns *returns);
