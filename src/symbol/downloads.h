/*
 * --debuginfod: files by their build ids, from the servers in DEBUGINFOD_URLS. This is the only
 * code that uses the network. Other threads do the fetching, and libdebuginfod is loaded on demand.
 */
#pragma once

#include "base/util.h"

enum download_kind {
	DOWNLOAD_DEBUG_FILE,
	DOWNLOAD_BINARY
};

struct download;
struct downloads;

/* Returns -1, having said why, if no server is named or the library is missing. */
int downloads_check(void);

/* Returns NULL if that check fails. A live run waits only a moment for files, and only once. */
struct downloads *downloads_create(bool is_live);

/* Lets the downloads that are getting on finish, for the next run, and says what was missed. */
void downloads_destroy(struct downloads *downloads);

/*
 * Returns an ELF file that has this build id, or -1. If one may yet come, it sets `*awaited`, which
 * lasts as long as `downloads`. `name` is for messages.
 */
int downloads_open(struct downloads *downloads, enum download_kind kind, const char *build_id,
		   const char *name, struct download **awaited);

bool download_has_arrived(const struct download *download);

/* Call it regularly. Returns whether any download has ended since the last call. */
bool downloads_poll(struct downloads *downloads);
