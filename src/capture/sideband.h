/* perf's own records from one CPU: mappings, execs and forks, and the throttling of our events. */
#pragma once

#include <linux/perf_event.h>

#include "model/change.h"

struct sideband {
	int fd;
	struct perf_event_mmap_page *page; /* NULL while closed */
	u64 size;
	u64 last_time;
};

struct sideband_handlers {
	void (*change)(void *context, const struct change *change);
	/* `id` is the perf event's. */
	void (*throttled)(void *context, u64 id);
	void (*bypassed)(void *context, u64 id); /* a sample that never reached BPF */
	void *context;
	s64 clock_offset;
};

#define SIDEBAND_MIN_SIZE MAX(16 * KIB, (u64)getpagesize())

enum sideband_result {
	SIDEBAND_OPENED,
	SIDEBAND_FAILED,    /* with errno set */
	SIDEBAND_TOO_LARGE, /* for the memory that this user may still lock */
};

/* `size` is a power of two. */
enum sideband_result sideband_open(struct sideband *sideband, u32 cpu, u64 size,
				   bool data_mappings);
void sideband_close(struct sideband *sideband);

void sideband_read(struct sideband *sideband, const struct sideband_handlers *handlers);
