/* The events of saved samples. A name that has two meanings in joined recordings is two events. */
#pragma once

#include "base/pool.h"
#include "model/unit.h"

/* Zeroed, it is empty. Its labels last until it is destroyed. */
struct catalog {
	struct pool names;
	ARRAY(struct catalog_entry *) entries;
};

/* `unit` is what the sample's line states, or NULL. */
const struct event_label *catalog_event_of_sample(struct catalog *catalog, const char *name,
						  const enum unit *unit,
						  const struct sample *sample);

/* A loss has only a name, so it goes to the event that last had a sample under that name. */
const struct event_label *catalog_event_of_loss(struct catalog *catalog, const char *name);

void catalog_deinit(struct catalog *catalog);
