/* Finds tracefs, or mounts it where no other process can see it. */
#pragma once

/* Both return its path. On failure the first reports the cause, and the second says nothing. */
const char *tracefs_find(void);
const char *tracefs_try(void);
