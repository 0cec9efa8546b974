/* The one BPF object. The loader loads only the programs that a run needs. */
#include "alloc.h"
#include "blocked.h"
#include "count.h"
#include "members.h"
#include "offcpu.h"
#include "probe.h"
#include "query.h"
#include "remap.h"
#include "sample.h"
#include "sched.h"
#include "syscall.h"
#include "syscall_time.h"
#include "trace.h"
#include "usdt.h"
#include "waker.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
