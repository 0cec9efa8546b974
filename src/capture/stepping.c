#include "capture/stepping.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include "base/log.h"
#include "capture/perf.h"

#ifdef __aarch64__
#define TRAPS_BEFORE_ACCESS true
#else
#define TRAPS_BEFORE_ACCESS false
#endif

#define MOST_TRAPS 2

/*
 * Version numbers do not tell of backports, so we watch one write of our own, which BPF ignores.
 * Returns 0 if that cannot be done, and then the real watchpoint fails too.
 */
static u64 traps_for_one_write(const struct program *program, u64 cookie)
{
	volatile u64 watched = 0;
	const struct perf_event_attr attr = { .size = sizeof(attr),
					      .type = PERF_TYPE_BREAKPOINT,
					      .bp_type = HW_BREAKPOINT_W,
					      .bp_addr = (u64)&watched,
					      .bp_len = sizeof(watched),
					      .sample_period = 1,
					      .exclude_kernel = 1,
					      .disabled = 1 };
	AUTO_CLOSE int fd = perf_open(&attr, 0, -1, -1);
	AUTO_CLOSE int link = fd < 0 ? -1 : program_attach(program, &watchpoint_kind, fd, cookie);
	u64 traps;

	/* The kernel turns the watchpoint off after that many traps, which frees us. */
	if (link < 0 || ioctl(fd, PERF_EVENT_IOC_REFRESH, MOST_TRAPS))
		return 0;
	watched = 1;
	return read(fd, &traps, sizeof(traps)) == sizeof(traps) ? traps : 0;
}

int stepping_check(const struct program *program, const struct event *watchpoint, u64 cookie)
{
	if (!TRAPS_BEFORE_ACCESS || traps_for_one_write(program, cookie) < MOST_TRAPS)
		return 0;
	return log_error(
		"cannot sample '%s': this kernel would trap at the watched access without end; upgrade it, or count the accesses with 'tgprof stat'",
		watchpoint->name);
}
