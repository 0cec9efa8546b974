/* tgprof doctor: what works here, and how to fix what does not. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/fs.h"
#include "base/log.h"
#include "capture/perf.h"
#include "capture/privilege.h"
#include "capture/tracefs.h"
#include "capture/usercopy.h"
#include "cli/commands.h"
#include "event/names.h"

#define LOW_SAMPLE_RATE 5000

enum verdict {
	FINE,
	LIMITED,
	BROKEN
};

/* Returns whether it stops tgprof from running at all. */
PRINTF_LIKE(4)
static bool finding(enum verdict verdict, const char *topic, const char *fix, const char *format,
		    ...)
{
	static const char *const words[] = { "ok", "limited", "MISSING" };
	va_list args;

	printf("%-8s %-12s ", words[verdict], topic);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	if (verdict != FINE)
		printf("%22s%s\n", "fix: ", fix);
	return verdict == BROKEN;
}

static bool check_privileges(void)
{
	if (!privilege_can_capture())
		return finding(BROKEN, "privileges", PRIVILEGE_FIX,
			       "this user may not load BPF programs");
	if (!privilege_has(CAP_SYS_ADMIN) || !privilege_has(CAP_SYS_PTRACE))
		return finding(
			LIMITED, "privileges", "run it with sudo",
			"sampling works, but not uprobes, nor names in other users' processes and deleted files");
	return finding(FINE, "privileges", NULL, "all that tgprof can use");
}

static bool check_btf(void)
{
	struct utsname kernel = {};

	uname(&kernel);
	if (!fs_exists("/sys/kernel/btf/vmlinux"))
		return finding(
			BROKEN, "BTF",
			"use a kernel built with CONFIG_DEBUG_INFO_BTF, as distributions' are",
			"Linux %s does not describe its types", kernel.release);
	return finding(FINE, "BTF", NULL, "Linux %s describes its types", kernel.release);
}

/* The only sure test is to do it. */
static bool check_loading(void)
{
	struct event_list events = { .pmus.root = PMU_SYSFS };
	struct capture capture = {};

	if (!privilege_can_capture())
		return false;
	fflush(stdout);

	bool works = !event_list_add(&events, "cpu-clock") && !event_list_finish(&events) &&
		     !capture_init(&capture, &(struct capture_options){}, &events,
				   &(struct capture_handlers){});

	capture_deinit(&capture);
	event_list_deinit(&events);
	return finding(works ? FINE : BROKEN, "BPF", "see the message above",
		       works ? "the programs load and attach" : "the programs do not load");
}

static void check_stacks(void)
{
	if (usercopy_can_hang())
		finding(LIMITED, "stacks", USERCOPY_FIX,
			"refused, as they can hang this kernel, except for :u events, uprobes and system calls");
	else
		finding(FINE, "stacks", NULL, "this kernel copies them safely");
}

static void check_pmu(void)
{
	struct event_list events = { .pmus = { .root = PMU_SYSFS, .try_open = perf_try_open } };

	if (event_list_add(&events, "cycles")) {
		finding(LIMITED, "PMU", "see the message above", "sysfs cannot be read");
		event_list_deinit(&events);
		return;
	}

	const struct pmu *pmu = events.events.items[0].encodings[0].pmu;
	enum memory_source memory = memory_best_source(&events);

	if (!pmu)
		finding(LIMITED, "PMU", "use cpu-clock, or an instance type that exposes the PMU",
			"none, so cycles and cache events are not available");
	else if (privilege_can_capture() && !perf_can_open(events.events.items))
		finding(LIMITED, "PMU", "use cpu-clock, or stop the program that holds the PMU",
			"%s refuses to count cycles", pmu->name);
	else
		finding(FINE, "PMU", NULL, "%s%s", pmu->name,
			events.events.items[0].encoding_count > 1 ? ", on a hybrid CPU" : "");
	if (memory == MEMORY_SOURCE_NONE)
		finding(LIMITED, "memory", "-e page-faults gives data addresses",
			"mem_loads and mem_stores need x86-64");
	else if (memory == MEMORY_SOURCE_TIMER)
		finding(LIMITED, "memory",
			"for cache levels and latencies, use a host with Intel PEBS or AMD IBS",
			"mem_loads and mem_stores sample on the timer");
	else
		finding(FINE, "memory", NULL, "mem_loads and mem_stores use %s",
			memory_source_names[memory]);
	event_list_deinit(&events);
}

static void check_tracing(void)
{
	bool has_uprobes = fs_exists(PMU_SYSFS "/uprobe"),
	     has_kprobes = fs_exists(PMU_SYSFS "/kprobe");

	if (tracefs_try())
		finding(FINE, "tracepoints", NULL, "tracefs can be read");
	else
		finding(LIMITED, "tracepoints", "run it with sudo, on a kernel with CONFIG_FTRACE",
			"tracefs can be neither read nor mounted");
	finding(has_uprobes && has_kprobes ? FINE : LIMITED, "probes",
		"use a kernel with CONFIG_KPROBE_EVENTS and CONFIG_UPROBE_EVENTS",
		"%s uprobes, %s kprobes", has_uprobes ? "has" : "no", has_kprobes ? "has" : "no");
}

static void check_cgroups(void)
{
	struct cgroup_mount mount = cgroup_find_mount(NULL);

	if (!mount.directory)
		finding(LIMITED, "cgroups", "boot with systemd.unified_cgroup_hierarchy=1",
			"v2 is not mounted, so --cgroup is not available");
	else if (fs_exists("/sys/fs/cgroup/memory/tasks"))
		finding(LIMITED, "cgroups",
			"give --cgroup a path under there, or use -p PID --children",
			"hybrid: v1, with v2 at %s", mount.directory);
	else
		finding(FINE, "cgroups", NULL, "v2 at %s", mount.directory);
	cgroup_mount_deinit(&mount);
}

static bool check_limits(void)
{
	u64 rate = perf_max_frequency();
	struct event_list events = { .pmus.root = PMU_SYSFS };
	struct cpus online;
	u64 limit = privilege_raise_file_limit(), needed = 0;

	if (!cpus_read(&online, "online") && !event_list_add(&events, "cpu-clock") &&
	    !event_list_finish(&events))
		needed = budget_for(&events, &(struct program_options){}, &online, 0).descriptors;
	event_list_deinit(&events);
	finding(rate >= LOW_SAMPLE_RATE ? FINE : LIMITED, "sample rate",
		"sysctl kernel.perf_event_max_sample_rate=100000", "up to %lu Hz", rate);
	return finding(limit >= needed ? FINE : BROKEN, "open files", "raise 'ulimit -Hn'",
		       "the limit is %lu, and one event needs %lu", limit, needed);
}

int doctor_command(struct options *options)
{
	if (options->operands[0]) {
		log_note("unexpected '%s': 'tgprof doctor' takes no arguments",
			 options->operands[0]);
		return STATUS_BAD_USAGE;
	}

	bool is_broken = check_privileges();

	is_broken |= check_btf();
	is_broken |= check_loading();
	check_stacks();
	check_pmu();
	check_tracing();
	check_cgroups();
	is_broken |= check_limits();
	return is_broken ? STATUS_FAILED : STATUS_OK;
}
