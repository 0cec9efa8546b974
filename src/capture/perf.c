#include "capture/perf.h"

#include <errno.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/log.h"
#include "capture/privilege.h"

/* The attributes are passed by value, since the kernel may write to them. */
static int open_with_flags(struct perf_event_attr attr, int target, int cpu, int leader_fd,
			   u64 flags)
{
	return (int)syscall(SYS_perf_event_open, &attr, target, cpu, leader_fd,
			    PERF_FLAG_FD_CLOEXEC | flags);
}

int perf_open(const struct perf_event_attr *attr, int pid, int cpu, int leader_fd)
{
	return open_with_flags(*attr, pid, cpu, leader_fd, 0);
}

int perf_open_in_cgroup(const struct perf_event_attr *attr, int cgroup_fd, int cpu)
{
	return open_with_flags(*attr, cgroup_fd, cpu, -1, PERF_FLAG_PID_CGROUP);
}

u64 perf_max_frequency(void)
{
	return fs_read_number(0, "/proc/sys/kernel/perf_event_max_sample_rate");
}

int perf_try_open(const struct perf_event_attr *attr, u32 cpu)
{
	AUTO_CLOSE int fd = perf_open(attr, -1, (int)cpu, -1);

	return fd < 0 ? errno : 0;
}

bool perf_can_open(const struct event *event)
{
	struct perf_event_attr attr = event->encodings[0].attr;

	attr.disabled = 1;
	attr.exclude_kernel = attr.exclude_hv = !privilege_can_capture();

	AUTO_CLOSE int fd = perf_open(&attr, 0, -1, -1);

	return fd >= 0;
}

static bool lacks_core_pmu(void)
{
	struct pmus pmus = { .root = PMU_SYSFS };
	bool lacks = !pmus_have_cores(&pmus);

	pmus_deinit(&pmus);
	return lacks;
}

static const char *permission_fix(const struct event *event)
{
	if (!privilege_has(CAP_SYS_ADMIN) && event->kind->traps_target)
		return "this kind of event needs CAP_SYS_ADMIN; run it with sudo";
	if (!privilege_has(CAP_SYS_ADMIN) &&
	    fs_read_number(0, "/proc/sys/kernel/perf_event_paranoid") > 2)
		return "kernel.perf_event_paranoid is above 2; run it with sudo, or 'sysctl kernel.perf_event_paranoid=2'";
	return "the kernel forbids it; in a container, use --privileged; otherwise check lockdown and seccomp";
}

static const char *hardware_cause(const struct perf_event_attr *attr, int cpu, bool in_group,
				  int error)
{
	struct perf_event_attr host_only = *attr;

	host_only.exclude_guest = 1;
	if (in_group && !perf_try_open(attr, cpu))
		return "its group has more events than the PMU can count at once, or mixes PMUs; split the group";
	if (lacks_core_pmu())
		return "this machine has no PMU, as is usual in virtual machines; use 'cpu-clock' to see where the time goes";
	if (error == ENXIO)
		return "it needs a register that the hypervisor does not provide";
	if (error == EOPNOTSUPP && !attr->exclude_guest && !perf_try_open(&host_only, cpu))
		return "a virtual machine has been given the PMU, so guests cannot be counted; remove 'G'";
	if (attr->precise_ip == 3 && (error == EINVAL || error == EOPNOTSUPP))
		return "this PMU cannot sample it with ':ppp'; use ':P' for the best that it can do";
	if (attr->precise_ip && error == EOPNOTSUPP)
		return "this PMU cannot sample it precisely; remove the 'p' modifiers";
	if (error == EOPNOTSUPP && attr->sample_period)
		return "this PMU can count it but cannot sample it; use 'tgprof stat', or sample 'cpu-clock'";
	if (error == EBUSY)
		return "another program has the PMU to itself";
	return "this CPU does not have it, or not with these settings; 'tgprof list' shows the events that it has";
}

int perf_explain(const struct event *event, const struct perf_event_attr *attr, int cpu,
		 bool in_group, int error)
{
	const char *cause = strerror(error);

	if (error == EACCES || error == EPERM)
		cause = permission_fix(event);
	else if (error == EMFILE)
		cause = "too many open files; raise 'ulimit -n'";
	else if (event->kind == &hardware_kind && error != ENFILE && error != ENOMEM)
		cause = hardware_cause(attr, cpu, in_group, error);
	else if (event->kind->explain)
		cause = event->kind->explain(error) ?: cause;
	return log_error("cannot open '%s': %s", event->name, cause);
}
