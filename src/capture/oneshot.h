/* Catches a thread's registers at its next few runs of one instruction, with a debug register. */
#pragma once

#include "base/util.h"
#include "bpf/records.h"

#define MAX_HITS 64

/*
 * The breakpoint is the thread's alone, so no other process traps, and it is gone when this
 * returns. Returns how many sets of pt_regs it filled, or -1 with errno set.
 */
int oneshot_catch(u32 tid, u64 ip, u32 wanted, u64 patience_ns, u64 hits[][REGISTER_WORDS]);
