/* Events as the user names them, and what the kernel must be asked for to get them. */
#pragma once

#include "event/kind.h"
#include "event/pmu.h"

/* How one PMU counts the event. A hybrid CPU needs one for each kind of core. */
struct encoding {
	struct perf_event_attr attr;
	const struct pmu *pmu; /* NULL for the kernel's fixed types */
};

enum field_storage {
	STORED_INLINE,
	STORED_DYNAMIC,	       /* a __data_loc word says where */
	STORED_RELATIVE,       /* a __rel_loc word does */
	STORED_STRING,	       /* the argument points to a string, which BPF copied */
	STORED_SYSCALL_NUMBER, /* not stored: the event implies it */
};

/* Where one argument is in a record's payload. */
struct field_layout {
	char *name;
	enum field_type type; /* of the value, or of an array's items */
	enum field_storage storage;
	u16 offset, size;
	u16 item_size; /* 0 unless it is an array of numbers */
};

/* One of the probes that serve an event. */
struct probe_site {
	int fd; /* of the file, which stays open; not of a kprobe */
	u64 offset;
	u32 function; /* tells overloads apart */
	enum probe_role role;
};

/* The kernel takes a path, and not a descriptor. The caller frees it. */
static inline char *probe_site_path(const struct probe_site *site)
{
	return xasprintf("/proc/self/fd/%d", site->fd);
}

struct event {
	char *name; /* as typed, with wildcards expanded */
	const struct event_kind *kind;
	u32 group; /* the index of its group's first event; its own if it stands alone */
	struct encoding encodings[MAX_CORE_PMUS];
	u32 encoding_count;
	u64 period, frequency; /* exactly one is set once the list is finished */
	bool has_address;
	bool counts_skipped; /* the samples that the kernel drops during another event's program */

	enum memory_source memory_source;
	enum memory_op memory_op;    /* NONE takes whatever the hardware reports */
	u32 min_latency;	     /* applied in BPF, for IBS */
	bool is_on_ibs;		     /* as AMD's precise cycles are too */
	bool skip_user, skip_kernel; /* IBS takes no exclude bits, so samples are dropped later */

	ARRAY(struct field_layout) fields;
	u32 syscall_number;
	char *probe_file, *probe_function;
	ARRAY(struct probe_site) sites;
	bool has_typed_arguments, follows_go;
	bool may_end_elsewhere; /* than at its sites */
	bool is_optional;	/* a pattern matched it, so the run can do without it */
};

enum memory_choice {
	MEMORY_AUTO,
	MEMORY_HARDWARE,
	MEMORY_TIMER
};

/* Zero means "not given". */
struct event_options {
	u64 frequency, period;
	u64 max_frequency; /* the kernel's limit */
	u64 min_latency;
	enum memory_choice memory_choice;
	bool counting; /* for `stat`: nothing is sampled */
	bool stacks, queries;
};

struct event_list {
	ARRAY(struct event) events;
	struct event_options options;
	struct pmus pmus;
	bool machine_is_at_fault; /* the failed event was well written, but this machine lacks it */
	/*
	 * Returns where tracefs is. Called only if a tracepoint is named; reports its own failure.
	 */
	const char *(*find_tracefs)(void);
};

/* Adds the events of one -e argument. */
int event_list_add(struct event_list *list, const char *text);

/* Whether an -e argument names alloc or leaks, which need stacks before any event is parsed. */
bool event_text_has_allocations(const char *text);

/* Settles rates and attributes, after the last event was added. */
int event_list_finish(struct event_list *list);

void event_list_deinit(struct event_list *list);
void event_deinit(struct event *event);

int event_list_check_count(const struct event_list *list);

bool event_list_has_kind(const struct event_list *list, const struct event_kind *kind);

bool event_list_has_allocations(const struct event_list *list);
bool event_list_has_calls(const struct event_list *list);

/* Whether any event's samples carry data addresses. */
bool event_list_has_addresses(const struct event_list *list);

/* For the parsers of each kind: appends an event, valid until the next is appended. */
struct event *event_append(struct event_list *list, const char *name,
			   const struct event_kind *kind);
/* The copy has no sites yet. A NULL `function` keeps the probe's own. */
struct event *event_append_copy(struct event_list *list, const struct event *probe,
				const char *name, const char *function);
void event_list_drop_last(struct event_list *list);

struct encoding *event_add_encoding(struct event *event, const struct pmu *pmu, u32 type,
				    u64 config);

/* For a kind that runs on_sample: has it fill the first `size` bytes of struct sample_payload. */
void event_want_payload(const struct bpf_setup *setup, enum event_flags flags, u32 size);

/* Like log_error(), for an event that this machine lacks. */
#define event_unavailable(list, ...) ((list)->machine_is_at_fault = true, log_error(__VA_ARGS__))

static inline bool event_is_per_cpu(const struct event *event)
{
	return event->kind->attachment == ATTACH_ON_EACH_CPU;
}

/* Whether the kernel reports every occurrence, and BPF keeps every `period`th of the target's. */
static inline bool event_is_thinned(const struct event *event)
{
	return event->kind->rate == RATE_THINNED && !event->frequency;
}
