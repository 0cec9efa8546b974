/*
 * System calls, served by two raw tracepoints; and what tracefs does not say about them: their
 * numbers, and their arguments' real types.
 */
#pragma once

#include "event/event.h"

/* Takes the name that tracefs uses. Returns -1 for a call that is newer than this table. */
int syscall_number(const char *call);

/* The name that strace gives it. Returns NULL if there is none. */
const char *syscall_name(int number);

/* Of a call that has a name. */
const char *syscall_traced_name(int number);

/*
 * The fields of a call's format are its number, and then its arguments or its result. This lays
 * them out as BPF records them, or returns false if there are more than `most` values.
 */
bool syscall_place_values(struct event *event, size_t most);

/* Formats give every argument as 8 unsigned bytes. This restores its width and its sign. */
void syscall_narrow_argument(struct field_layout *field, const char *type);
