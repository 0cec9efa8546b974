/* What the parsers of several kinds share. */
#pragma once

#include "event/event.h"

/* A table of these ends with one that has no name. */
struct builtin {
	const char *name, *alias;
	u64 config;
};

/* Compares built-in names, in which - and _ are the same. */
bool builtin_name_is(const char *typed, const char *name);
const struct builtin *builtin_find(const struct builtin *table, const char *typed);
void builtin_for_each(const struct builtin *table, const char *description, name_visitor *visit,
		      void *context);

/* The kernel's own names for hardware events: generic ones, caches, raw codes and those in sysfs.
 */
enum match generic_parse(struct event_list *list, const char *label, const char *name);
void generic_for_each(struct event_list *list, name_visitor *visit, void *context);

/* What mem_loads would use here; NONE if it is not available. */
enum memory_source memory_best_source(struct event_list *list);

/* Makes a raw, vendor or pmu/terms/ event precise if it can give a data address. */
void memory_detect(struct event *event);

/* Why an event of a PMU that does not serve tasks is refused. */
#define NOT_FOR_TASKS \
	"cannot use '%s': that PMU counts a whole socket or writes a trace, so BPF cannot give its events to a target; use perf for it"

/* Compares the start of a vendor's name, in which case, and . or :, make no difference. */
const char *vendor_after_prefix(const char *typed, const char *prefix);
