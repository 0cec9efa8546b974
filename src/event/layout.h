/* From a tracepoint's format file to the layout of its fields. */
#pragma once

#include "event/event.h"

/* Fills `event->fields` and returns the tracepoint's id, or -1 if the text is no format. */
int layout_parse(struct event *event, const char *format);

/*
 * The kernel records the host's ids, which in a PID namespace name other tasks or none. This moves
 * each to a field host_NAME. NAME is then null.
 */
void layout_mark_host_ids(struct event *event);
