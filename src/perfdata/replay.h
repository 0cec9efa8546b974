/* Takes the kernel's records in time order, and makes samples of them with the resolver's help. */
#pragma once

#include "model/catalog.h"
#include "perfdata/recording.h"

struct replay;

/* All three must outlive it. */
struct replay *replay_create(struct recording *recording, struct catalog *catalog,
			     struct sink *sink);
void replay_destroy(struct replay *replay);

/* Shows it a record as soon as that is read. The record must stay until it has been replayed. */
void replay_foresee(struct replay *replay, const struct perf_event_header *record);

/* `time` is 0 if the record has none. The recording must have an event. */
int replay_record(struct replay *replay, const struct perf_event_header *record, u64 time);

/* Passes on the last losses, and says what went unnamed. */
void replay_finish(struct replay *replay);
