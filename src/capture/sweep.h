/* Runs BPF's sweep over all tasks, which finds the targets that are still off the CPU. */
#pragma once

#include "capture/program.h"
#include "capture/rings.h"

struct sweep {
	int fd; /* -1 between sweeps */
	u64 due_at, began_at;
	u64 min_block_ns;
};

void sweep_init(struct sweep *sweep, u64 min_block_ns);
void sweep_deinit(struct sweep *sweep);

/* Starts a sweep. The last one of a run reports every wait that is long enough to keep. */
void sweep_begin(struct sweep *sweep, const struct program *program, bool is_last);

/* Has the next sweep come soon. */
void sweep_hasten(struct sweep *sweep);

/* Carries on until the rings need draining. Returns true once no sweep is under way. */
bool sweep_continue(struct sweep *sweep, const struct rings *rings);

/* A thread whose wait still lasts has been heard of since this time. */
u64 sweep_silence_limit(const struct sweep *sweep);
