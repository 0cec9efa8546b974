/* Tells BPF where each database keeps the statement that a thread is running. */
#pragma once

#include "capture/program.h"

/* Before the object is loaded. */
void statements_configure(struct tgprof_bpf *skeleton, bool is_wanted);
