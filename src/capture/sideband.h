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

/* Returns -1 with errno set. `size` is a power of two; less is taken if locked memory is short. */
int sideband_open(struct sideband *sideband, u32 cpu, u64 size, bool data_mappings);
void sideband_close(struct sideband *sideband);

void sideband_read(struct sideband *sideband, const struct sideband_handlers *handlers);
