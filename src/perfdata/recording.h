/* What a perf.data file says of itself, apart from its samples: events, machine and build ids. */
#pragma once

#include "base/log.h"
#include "base/pool.h"
#include "event/event.h"
#include "model/raw.h"
#include "perfdata/layout.h"

/* What a recording has that tgprof cannot use. Each is said once, at the end. */
enum omission {
	OMITTED_TRACE,
	OMITTED_BRANCHES,
	OMITTED_COUNTS,
	OMITTED_RECORDS,
	OMITTED_FOREIGN_STACKS,
	OMITTED_NARROW_STACKS,
	OMITTED_REGISTERS,
	OMITTED_DEFERRED,
	OMITTED_FIELDS,
	OMITTED_GUESTS,
	OMITTED_STRAYS,
	OMITTED_ORDER,
	OMISSION_KINDS
};

struct recorded_event {
	struct perf_event_attr attr;
	char *name; /* NULL if the file gives none */

	/* The rest is filled in when the event is first used. */
	struct raw_event raw;
	const struct event_label *label; /* the sink's, once it has had a sample */
	struct event tracepoint;	 /* only its fields */
	bool is_described, has_format, is_off_cpu;

	/* The kernel's records of losses, and perf's closing count, which includes them. */
	u64 lost, lost_in_all;
};

struct recording {
	const char *name; /* for messages */
	ARRAY(struct recorded_event *) events;
	struct table events_by_id;
	struct table formats;	 /* the text of a tracepoint's format, by its id */
	struct table pmu_names;	 /* by type */
	struct pool paths;	 /* that have a build id */
	ARRAY(char *) build_ids; /* in hex, for each of `paths`; NULL where it has several */
	char *hostname, *arch;	 /* NULL where unknown */
	u64 wall_offset;	 /* from its clock to Unix time; 0 if unknown */
	u64 ended_by;		 /* a Unix time at which it was complete; 0 if it still arrives */

	u64 omitted[OMISSION_KINDS];
	u32 trace_kind, first_unknown_type;
};

void recording_deinit(struct recording *recording);

/* These report what is wrong with the bytes. */
int recording_add_event(struct recording *recording, struct bytes attr, struct bytes ids);
int recording_add_feature(struct recording *recording, u64 feature, struct bytes bytes);
/* Takes one of the records that perf itself writes. */
int recording_add_record(struct recording *recording, const struct perf_event_header *record);

bool recording_uses_feature(u64 feature);

/* Returns the build id that perf found for a path when it ended, or NULL. */
const char *recording_build_id(const struct recording *recording, const char *path);

#define recording_corrupt(recording, format, ...) \
	log_error("%s is corrupt: " format, (recording)->name, ##__VA_ARGS__)

void recording_report_omissions(const struct recording *recording);
