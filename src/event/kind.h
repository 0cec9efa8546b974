/*
 * A kind of event: how its names are parsed, how it is attached, and how its records are decoded.
 * Each is defined in a file of its own, and has a line in kinds.def.
 */
#pragma once

#include "bpf/records.h"
#include "model/sample.h"

struct decoded_fields;
struct event;
struct event_list;

enum match {
	MATCH_FAILED = -1,
	MATCH_FOUND,
	MATCH_NOT_MINE
};

typedef void name_visitor(void *context, const char *name, const char *description);

enum attachment_way {
	ATTACH_ON_EACH_CPU, /* as a perf event */
	ATTACH_ONCE,	    /* as one perf event, whose program runs on every CPU */
	ATTACH_AS_HOOKS,    /* its programs say where, and need no perf event */
};

enum rate_way {
	RATE_PERIODIC, /* the kernel takes a sample every so often */
	RATE_THINNED,  /* every occurrence is seen, and BPF keeps one in so many of the target's */
	RATE_WEIGHTED, /* every one is kept, unless the event itself names a frequency */
	RATE_FIXED,    /* every one is kept */
	RATE_BY_SIZE,  /* one in so many bytes; without a period, BPF chooses how many */
};

/* The parts of the BPF object that a kind may fill in before it is loaded. */
struct bpf_setup {
	struct settings *settings;
	struct event_state *state; /* the event's own */
	u16 *enter_events, *exit_events, *timed_syscalls;
};

#define MAX_KIND_PROGRAMS 4

/* Any of the functions may be NULL. */
struct event_kind {
	/* If set, `parse` gets what follows it. A slash there does not start terms. */
	const char *prefix;
	/* Appends the events that `name` stands for. `label` also has its terms and modifiers. */
	enum match (*parse)(struct event_list *list, const char *label, const char *name);
	/* Takes over a tracepoint's event, if this kind can serve it more cheaply. */
	bool (*adopt)(struct event *event, const char *tracepoint);
	/* Finishes an event whose terms and modifiers have been applied. */
	int (*settle)(struct event_list *list, struct event *event, const char *modifiers);
	/* Visits every name that this machine may have. */
	void (*for_each)(struct event_list *list, name_visitor *visit, void *context);

	enum attachment_way attachment;
	enum rate_way rate;
	const char *programs[MAX_KIND_PROGRAMS]; /* a perf event runs the first */
	void (*describe)(const struct event *event, u32 index, const struct bpf_setup *setup);
	/* Returns what an error from perf_event_open() means for this kind, or NULL. */
	const char *(*explain)(int error);
	bool blocks_samples; /* while its program runs, the kernel drops the CPU's other samples */
	bool traps_target;   /* as a debugger does; this needs CAP_SYS_ADMIN */
	bool is_uprobe;	     /* capture/uprobe.c plants it */
	bool is_usdt;	     /* capture/usdt.c does */
	bool is_allocation;
	bool is_call;	      /* a sample is a call, from its start to its end */
	bool is_in_user_mode; /* its program never interrupts the kernel */

	/* Gives a sample's fields. NULL for a kind that has none. */
	void (*decode)(struct decoded_fields *out, const struct event *event,
		       const struct record *record);
	enum unit unit;
	bool starts_in_tracing; /* its kernel stacks start with the frames that ran our program */
};

#define EVENT_KIND(name) extern const struct event_kind name;
#include "event/kinds.def"
#undef EVENT_KIND

/* It ends with NULL. */
extern const struct event_kind *const event_kinds[];

#define event_kinds_for_each(kind) \
	for (const struct event_kind *const *kind = event_kinds; *kind; kind++)
