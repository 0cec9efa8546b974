/* How perf, bcc and bpftrace spell their probes. */
#pragma once

/* If `name` is in another tool's spelling, this reports ours and returns -1. */
int foreign_refuse(const char *name);
