/* The arguments of probes and calls, which square brackets can name and type. */
#pragma once

#include "event/fields.h"

/* Cuts "[...]" off the end of a function's name. Returns what was between them, or NULL. */
char *arguments_cut(char *name);

/*
 * Gives the event a field for each argument of `list`, or with NULL `arg0` and so on for all
 * `count`. A result comes last. The values are those of a struct values_payload.
 */
int arguments_add(struct event *event, const char *list, u32 count, bool has_result);

/* Go passes a string as two values, which moves the arguments that follow it. */
int arguments_follow_go(struct event *event);

/* For the members of a struct event_kind. */
void arguments_describe(const struct event *event, u32 index, const struct bpf_setup *setup);
void arguments_decode(struct decoded_fields *out, const struct event *event,
		      const struct record *record);

/* For a call. Its strings are read at its end, unless its start is to save them. */
void arguments_describe_call(const struct event *event, bool saves_strings,
			     const struct bpf_setup *setup);
