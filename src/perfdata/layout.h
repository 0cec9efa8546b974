/* The parts of perf's file format that <linux/perf_event.h> lacks, or has only in new versions. */
#pragma once

#include <linux/perf_event.h>

#include "perfdata/bytes.h"

struct file_section {
	u64 offset, size;
};

/* The pipe format has only this, and sends everything else as records. */
struct header_start {
	char magic[8];
	u64 size;
};

struct file_header {
	u64 attr_size;
	struct file_section attrs, data, event_types;
	u64 features[4]; /* a bit for each section in the table that follows the data */
};

enum feature {
	FEATURE_TRACING_DATA = 1,
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_ARCH = 6,
	FEATURE_EVENT_DESC = 12,
	FEATURE_PMU_MAPPINGS = 16,
	FEATURE_DIR_FORMAT = 24,
	FEATURE_CLOCK_DATA = 29,
};

enum {
	TYPE_CALLCHAIN_DEFERRED = 22,
	/* perf itself writes those from here on. They carry no time. */
	TYPE_FIRST_OF_PERF = 64,
	TYPE_ATTR = 64,
	TYPE_TRACING_DATA = 66,
	TYPE_BUILD_ID = 67,
	TYPE_FINISHED_ROUND = 68,
	TYPE_AUXTRACE_INFO = 70,
	TYPE_AUXTRACE = 71,
	TYPE_STAT = 76,
	TYPE_EVENT_UPDATE = 78,
	TYPE_FEATURE = 80,
	TYPE_COMPRESSED = 81,
	TYPE_COMPRESSED2 = 83,
	TYPE_LAST_KNOWN = 84,
};

#define KNOWN_SAMPLE_BITS (((u64)1 << 25) - 1)
#define KNOWN_READ_BITS (((u64)1 << 5) - 1)
#define READ_FORMAT_LOST (1 << 4)
#define BRANCH_COUNTERS (1 << 19)
#define CONTEXT_USER_DEFERRED ((u64)-640)
#define MISC_BUILD_ID_HAS_SIZE (1 << 15)
#define MISC_DROPPED_BY_FILTER (1 << 15)
#define KERNEL_PATH "[kernel.kallsyms]"
#define DEFAULT_MAX_STACK 127U
/* `perf record --off-cpu` gives its totals times from here on, to put them last. */
#define OFF_CPU_TOTALS_TIME (UINT64_MAX << 32)

static inline struct bytes record_body(const struct perf_event_header *record)
{
	return bytes_of(record + 1, record->size - sizeof(*record));
}
