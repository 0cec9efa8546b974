/* Capabilities and limits that capturing needs. */
#pragma once

#include <linux/capability.h>

#include "base/util.h"

#define PRIVILEGE_FIX \
	"run it with sudo, or give it CAP_BPF and CAP_PERFMON: sudo setcap cap_bpf,cap_perfmon+ep \"$(command -v tgprof)\""

bool privilege_has(int capability);
bool privilege_can_capture(void);

/* Reports what is missing, with the fix. */
int privilege_check(void);

/* Raises the soft limit on descriptors to the hard one, and returns it. */
u64 privilege_raise_file_limit(void);
