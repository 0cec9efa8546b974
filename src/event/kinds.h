/*
 * The parsers for each kind of event name. Each is given the `label` to show and the `name` with
 * its terms and modifiers removed, and appends whatever events the name stands for.
 */
#pragma once

#include "event/event.h"

enum match {
	MATCH_FAILED = -1,
	MATCH_FOUND,
	MATCH_NOT_MINE
};

enum match builtin_parse(struct event_list *list, const char *label, const char *name);
enum match memory_parse(struct event_list *list, const char *label, const char *name);
enum match probe_parse(struct event_list *list, const char *label, const char *name);
enum match tracepoint_parse(struct event_list *list, const char *label, const char *name);
enum match vendor_parse(struct event_list *list, const char *label, const char *name);

/*
 * Whether the name has one of the probes' prefixes, after which a slash is not the start of terms.
 */
bool probe_has_prefix(const char *text);

/* What mem_loads would use here; NONE if it is not available. */
enum memory_source memory_best_source(struct event_list *list);

/* Makes a raw, vendor or pmu/terms/ event precise if it can give a data address. */
void memory_detect(struct event *event);

/* Fits a hardware event, once its terms are applied, to its modifiers and to this machine's PMUs.
 */
int hardware_settle(struct event_list *list, struct event *event, const char *modifiers);

/* Why an event of a PMU that does not serve tasks is refused. */
#define NOT_FOR_TASKS \
	"cannot use '%s': that PMU counts a whole socket or writes a trace, so BPF cannot give its events to a target; use perf for it"

/* Compares the start of a vendor's name, in which case, and . or :, make no difference. */
const char *vendor_after_prefix(const char *typed, const char *prefix);

/* Compares built-in names, in which - and _ are the same. */
bool builtin_name_is(const char *typed, const char *name);

/* Each calls `visit` with every name of its kind that this machine may have. */
typedef void name_visitor(void *context, const char *name, const char *description);
void builtin_for_each(struct event_list *list, name_visitor *visit, void *context);
void memory_for_each(struct event_list *list, name_visitor *visit, void *context);
void probe_for_each(struct event_list *list, name_visitor *visit, void *context);
void tracepoint_for_each(struct event_list *list, name_visitor *visit, void *context);
void vendor_for_each(struct event_list *list, name_visitor *visit, void *context);
