#include "capture/privilege.h"

#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/log.h"

bool privilege_has(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	return !syscall(SYS_capget, &header, sets) &&
	       sets[CAP_TO_INDEX(capability)].effective & 1U << capability % 32;
}

bool privilege_can_capture(void)
{
	return privilege_has(CAP_SYS_ADMIN) ||
	       (privilege_has(CAP_BPF) && privilege_has(CAP_PERFMON));
}

int privilege_check(void)
{
	return privilege_can_capture() ?
		       0 :
		       log_error("not permitted to load BPF programs: " PRIVILEGE_FIX);
}

u64 privilege_raise_file_limit(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur;
}
