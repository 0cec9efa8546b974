#include "capture/sweep.h"

#include <errno.h>

#include "base/log.h"

#define SWEEP_EVERY_NS (500 * NS_PER_MS)
#define LEAST_GAP_NS (10 * NS_PER_MS)
/* BPF writes a byte for each task that it reports, so this many reports come from one read. */
#define TASKS_PER_READ 2

void sweep_init(struct sweep *sweep, u64 min_block_ns)
{
	*sweep = (struct sweep){ .fd = -1, .min_block_ns = min_block_ns };
}

void sweep_deinit(struct sweep *sweep)
{
	close_fd(&sweep->fd);
}

static u64 min_age(const struct sweep *sweep)
{
	return MAX(NS_PER_SEC, sweep->min_block_ns);
}

void sweep_begin(struct sweep *sweep, const struct program *program, bool is_last)
{
	close_fd(&sweep->fd);
	program->control->swept_at = sweep->began_at;
	program->control->sweep_min_age = is_last ? sweep->min_block_ns : min_age(sweep);
	sweep->began_at = program_now(program);
	sweep->due_at = sweep->began_at + SWEEP_EVERY_NS;
	sweep->fd = program_open_sweep(program);
	if (sweep->fd < 0)
		log_note("cannot look for blocked threads: %s", strerror(-sweep->fd));
}

void sweep_hasten(struct sweep *sweep)
{
	sweep->due_at = MIN(sweep->due_at, sweep->began_at + LEAST_GAP_NS);
}

bool sweep_continue(struct sweep *sweep, const struct rings *rings)
{
	char reports[TASKS_PER_READ];

	while (sweep->fd >= 0 && !rings_are_filling(rings)) {
		ssize_t got = read(sweep->fd, reports, sizeof(reports));

		if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
			close_fd(&sweep->fd);
	}
	return sweep->fd < 0;
}

u64 sweep_silence_limit(const struct sweep *sweep)
{
	u64 margin = min_age(sweep) + 4 * SWEEP_EVERY_NS;

	return sweep->began_at - MIN(sweep->began_at, margin);
}
