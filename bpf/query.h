/* Programs that the loader runs by hand, to ask the kernel something. */
#pragma once

#include "filter.h"

char kernel_name[KERNEL_NAME_SIZE] = {};

/* Learns the loader's PID namespace, and the clock as it is outside any time namespace. */
SEC("raw_tp")
int identify(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pid *pid = task->thread_pid;

	control.pid_level = pid->level;
	control.pid_namespace = (__u64)pid_at_level(pid, pid->level).ns;
	control.own_tgid = task->tgid;
	control.identified_at = bpf_ktime_get_ns();
	return 0;
}

/* Looks one address up in kallsyms. Reading the whole of /proc/kallsyms takes 50 ms. */
SEC("raw_tp")
int name_address(__u64 *args)
{
	static const char format[] = "%pS";
	__u64 address = args[0];

	bpf_snprintf(kernel_name, sizeof(kernel_name), format, &address, sizeof(address));
	return 0;
}
