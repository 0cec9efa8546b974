/* The screen of `top`: what it shows, and what the keys do. */
#pragma once

#include "model/raw.h"
#include "model/recent.h"

struct screen {
	struct recent *recent;
	const char *target;
	const struct raw_event *events;
	u32 event_count;

	enum recent_view view;
	u32 event, tid;
	size_t cursor;
	struct recent_rows rows;
	void *terminal;
};

/* Set `recent`, `target`, `events`, `event_count` and `view` in a zeroed struct. */
int screen_open(struct screen *screen);

/* Gives the terminal back as it was. */
void screen_close(struct screen *screen);

void screen_draw(struct screen *screen);

/* Handles the keys that are waiting. Returns false when the user has quit. */
bool screen_read_keys(struct screen *screen);
