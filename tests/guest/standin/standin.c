// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A stand-in for the x86 PMU drivers, for guests that have no PMU. Never load it on a real machine.
 *
 * It describes itself in sysfs as the chosen `model` does, refuses what that model's driver
 * refuses, and hands made-up accesses to the kernel's perf core from a timer. Every event occurs
 * once a nanosecond. The accesses are listed in test_standin.py too.
 */
#include <asm/irq_regs.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/perf_event.h>

#define TICK_NS NSEC_PER_MSEC
#define LINE_SIZE 64
#define AUXILIARY_CODE 0x8203
#define AMD_CYCLES_CODE 0x76
#define IBS_PERIOD_STEP 16
#define L1_LOAD_MISSES (PERF_COUNT_HW_CACHE_L1D | PERF_COUNT_HW_CACHE_RESULT_MISS << 16)
/* Long enough for the kernel to lower its limit to one sample a tick. */
#define SLOW_SAMPLE_NS NSEC_PER_SEC

static char *model = "";
static unsigned long data, load_ip, store_ip, update_ip, locked_ip;
static bool beside_mediated_guest, is_slow, throttles_leader;

module_param(model, charp, 0444);
/* The workload says where its data and its instructions are. */
module_param(data, ulong, 0644);
module_param(load_ip, ulong, 0644);
module_param(store_ip, ulong, 0644);
module_param(update_ip, ulong, 0644);
module_param(locked_ip, ulong, 0644);
/* A virtual machine has been given the PMU, so the host's events must leave guests out. */
module_param(beside_mediated_guest, bool, 0644);
/* Samples seem to take so long that the kernel lowers perf_event_max_sample_rate. */
module_param(is_slow, bool, 0644);
/* A group's throttling is logged by its leader alone, as it is from Linux 6.16. */
module_param(throttles_leader, bool, 0644);

/* What the real drivers call. They are built in, so none of it is exported. */
static typeof(perf_event_overflow) *core_overflow;
static typeof(perf_callchain) *core_callchain;
static typeof(perf_event_account_interrupt) *core_account_interrupt;
static typeof(perf_sample_event_took) *core_sample_took;

/* Access N is to line N of `data`. */
struct access {
	const unsigned long *ip;
	u64 source;
	u32 latency;
	bool loads, stores;
};

#define MEM PERF_MEM_S
#define HIT(flag, number) (MEM(LVL, HIT) | MEM(LVL, flag) | MEM(LVLNUM, number))

static const struct access accesses[] = {
	{ .ip = &load_ip, .loads = true, .source = HIT(L1, L1) | MEM(TLB, HIT), .latency = 5 },
	{ .ip = &load_ip, .loads = true, .source = HIT(L2, L2) | MEM(TLB, HIT), .latency = 14 },
	{ .ip = &load_ip,
	  .loads = true,
	  .source = HIT(LOC_RAM, RAM) | MEM(TLB, MISS),
	  .latency = 310 },
	{ .ip = &load_ip,
	  .loads = true,
	  .source = MEM(LVL, MISS) | MEM(LVLNUM, L3),
	  .latency = 200 },
	{ .ip = &store_ip, .stores = true, .source = HIT(L1, L1) },
	{ .ip = &update_ip,
	  .loads = true,
	  .stores = true,
	  .source = HIT(L3, L3) | MEM(SNOOP, HITM),
	  .latency = 90 },
	{ .ip = &locked_ip,
	  .loads = true,
	  .stores = true,
	  .source = HIT(L3, L3) | MEM(LOCK, LOCKED),
	  .latency = 120 },
};

struct standin {
	const char *model, *name;
	const struct attribute_group **files;
	int (*check)(struct perf_event *event);
	const struct cpumask *cpus; /* NULL for all */
	int max_precise;
	u16 load_code, store_code;
	bool has_dynamic_type, needs_auxiliary, lacks_l1_misses, is_virtual;

	bool is_registered;
	struct pmu pmu;
};

static struct cpumask big_cores, small_cores;
static struct pmu *ibs;

static struct standin *standin_of(const struct pmu *pmu)
{
	return container_of(pmu, struct standin, pmu);
}

static bool has_code(const struct perf_event *event, u16 code)
{
	return event->attr.type == event->pmu->type && (u16)event->attr.config == code;
}

/* Refusals */

static bool follows_auxiliary(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader, *sibling;

	if (leader == event)
		return false;
	for_each_sibling_event(sibling, leader) {
		if (has_code(sibling, AUXILIARY_CODE))
			return true;
	}
	return has_code(leader, AUXILIARY_CODE);
}

static int check_intel(struct perf_event *event)
{
	const struct standin *standin = standin_of(event->pmu);
	const struct perf_event_attr *attr = &event->attr;

	if (standin->cpus && event->cpu >= 0 && !cpumask_test_cpu(event->cpu, standin->cpus))
		return -ENOENT;
	if (attr->precise_ip > standin->max_precise)
		return -EOPNOTSUPP;
	if (attr->precise_ip && !is_sampling_event(event))
		return -EINVAL;
	if (standin->lacks_l1_misses && attr->type == PERF_TYPE_HW_CACHE &&
	    attr->config == L1_LOAD_MISSES)
		return -ENOENT;
	if (beside_mediated_guest && !attr->exclude_guest)
		return -EOPNOTSUPP;
	if (!has_code(event, standin->load_code))
		return 0;
	if (standin->is_virtual)
		return -ENXIO;
	if (!standin->needs_auxiliary)
		return 0;
	if (attr->sample_type & PERF_SAMPLE_DATA_SRC && !follows_auxiliary(event))
		return -ENODATA;
	return attr->precise_ip == 3 ? -EINVAL : 0;
}

/* Precise cycles are passed on to IBS: the core tries the new type after ENOENT. */
static int check_amd(struct perf_event *event)
{
	struct perf_event_attr *attr = &event->attr;

	if (!attr->precise_ip)
		return 0;
	if (attr->precise_ip > 2)
		return -EOPNOTSUPP;
	if (has_code(event, AMD_CYCLES_CODE) ||
	    (attr->type == PERF_TYPE_HARDWARE && attr->config == PERF_COUNT_HW_CPU_CYCLES)) {
		attr->type = ibs->type;
		attr->config = 0;
	}
	return -ENOENT;
}

static int check_ibs(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader, *sibling;

	if (event->attr.type != ibs->type)
		return -ENOENT;
	if (event_has_any_exclude_flag(event) || !is_sampling_event(event) ||
	    (!event->attr.freq && event->attr.sample_period % IBS_PERIOD_STEP))
		return -EINVAL;
	if (leader == event)
		return 0;
	for_each_sibling_event(sibling, leader) {
		if (sibling->pmu == ibs)
			return -EINVAL;
	}
	return leader->pmu == ibs ? -EINVAL : 0;
}

/* Samples */

static bool counts_access(const struct perf_event *event, const struct access *access)
{
	const struct standin *standin = standin_of(event->pmu);

	if (event->pmu == ibs)
		return true;
	if (has_code(event, standin->load_code))
		return access->loads && access->latency > event->attr.config1;
	return access->stores || !has_code(event, standin->store_code);
}

/* Returns NULL if the event counts none of the accesses. */
static const struct access *next_access(struct perf_event *event)
{
	for (size_t tried = 0; tried < ARRAY_SIZE(accesses); tried++) {
		/* Drawn at random, so that no rhythm of the timer favours one. */
		const struct access *access = &accesses[get_random_u32() % ARRAY_SIZE(accesses)];

		if (counts_access(event, access))
			return access;
	}
	return NULL;
}

static void describe_access(struct perf_sample_data *sample, const struct perf_event *event,
			    const struct access *access)
{
	const struct standin *standin = standin_of(event->pmu);
	/* IBS's driver calls an access that does both a load. */
	bool is_load = event->pmu == ibs ? access->loads : !has_code(event, standin->store_code);
	u64 known = PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | (is_load ? PERF_SAMPLE_WEIGHT : 0);

	sample->addr = data + (access - accesses) * LINE_SIZE;
	sample->data_src.val = access->source | (is_load ? MEM(OP, LOAD) : MEM(OP, STORE));
	sample->weight.full = access->latency;
	if (!standin->is_virtual)
		sample->sample_flags |= known & event->attr.sample_type;
}

static void save_callchain(struct perf_sample_data *sample, struct perf_event *event,
			   struct pt_regs *interrupted)
{
	if (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN) {
		sample->callchain = core_callchain(event, interrupted);
		sample->sample_flags |= PERF_SAMPLE_CALLCHAIN;
	}
}

static void throttle(struct perf_event *event)
{
	while (event->hw.interrupts != U64_MAX)
		core_account_interrupt(event);
}

/*
 * As with PEBS and IBS, the registers are the interrupt's but for the ip. If the interrupt came in
 * the kernel, half of the precise samples are of a user instruction from before the entry.
 */
static void deliver(struct perf_event *event, struct pt_regs *interrupted)
{
	const struct access *access = next_access(event);
	struct pt_regs regs = *interrupted;
	struct perf_sample_data sample;

	if (!access)
		return;
	perf_sample_data_init(&sample, 0, event->hw.last_period);
	if ((event->attr.precise_ip || event->pmu == ibs) &&
	    (user_mode(interrupted) || (current->mm && get_random_u32() % 2))) {
		regs.ip = *access->ip;
		regs.cs = __USER_CS;
		regs.flags |= PERF_EFLAGS_EXACT;
		describe_access(&sample, event, access);
	}
	if (user_mode(&regs) ? event->attr.exclude_user : event->attr.exclude_kernel)
		return;
	save_callchain(&sample, event, interrupted);
	if (throttles_leader && event->group_leader != event)
		throttle(event->group_leader);
	if (core_overflow(event, &sample, &regs))
		event->pmu->stop(event, 0);
}

/* The counter */

static void standin_read(struct perf_event *event)
{
	struct hw_perf_event *counter = &event->hw;
	s64 now = (s64)ktime_get_mono_fast_ns(),
	    passed = now - local64_xchg(&counter->prev_count, now);

	if (counter->state & PERF_HES_STOPPED)
		return;
	local64_add(passed, &event->count);
	local64_sub(passed, &counter->period_left);
}

static enum hrtimer_restart on_tick(struct hrtimer *timer)
{
	struct perf_event *event = container_of(timer, struct perf_event, hw.hrtimer);
	struct hw_perf_event *counter = &event->hw;

	standin_read(event);
	if (!counter->state && local64_read(&counter->period_left) <= 0 && get_irq_regs()) {
		counter->last_period = counter->sample_period;
		local64_set(&counter->period_left, counter->sample_period);
		deliver(event, get_irq_regs());
	}
	hrtimer_forward_now(timer, TICK_NS);
	return HRTIMER_RESTART;
}

static void standin_start(struct perf_event *event, int flags __always_unused)
{
	local64_set(&event->hw.prev_count, ktime_get_mono_fast_ns());
	event->hw.state = 0;
}

static void standin_stop(struct perf_event *event, int flags __always_unused)
{
	standin_read(event);
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int standin_add(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	if (flags & PERF_EF_START)
		standin_start(event, flags);
	if (is_sampling_event(event))
		hrtimer_start(&event->hw.hrtimer, TICK_NS, HRTIMER_MODE_REL_PINNED_HARD);
	if (is_slow)
		core_sample_took(SLOW_SAMPLE_NS);
	return 0;
}

static void standin_del(struct perf_event *event, int flags)
{
	hrtimer_cancel(&event->hw.hrtimer);
	standin_stop(event, flags);
}

static int standin_event_init(struct perf_event *event)
{
	u32 type = event->attr.type;

	if (type != event->pmu->type && type != PERF_TYPE_HARDWARE && type != PERF_TYPE_HW_CACHE)
		return -ENOENT;

	int refusal = standin_of(event->pmu)->check(event);

	if (refusal)
		return refusal;
	hrtimer_init(&event->hw.hrtimer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	event->hw.hrtimer.function = on_tick;
	return 0;
}

/* sysfs */

#define TEXT_FILE(name, text)                                            \
	(&(struct perf_pmu_events_attr){                                 \
		.attr = __ATTR(name, 0444, perf_event_sysfs_show, NULL), \
		.event_str = text,                                       \
	}                                                                \
		  .attr.attr)
#define SHOWN_FILE(name, show) (&(struct device_attribute)__ATTR(name, 0444, show, NULL).attr)
#define DIRECTORY(title, ...)                            \
	(&(const struct attribute_group){ .name = title, \
					  .attrs = (struct attribute *[]){ __VA_ARGS__, NULL } })

static ssize_t show_cpus(struct device *device, struct device_attribute *file __always_unused,
			 char *page)
{
	return cpumap_print_to_pagebuf(true, page, standin_of(dev_get_drvdata(device))->cpus);
}

static ssize_t show_max_precise(struct device *device,
				struct device_attribute *file __always_unused, char *page)
{
	return sysfs_emit(page, "%d\n", standin_of(dev_get_drvdata(device))->max_precise);
}

#define CAPS DIRECTORY("caps", SHOWN_FILE(max_precise, show_max_precise))
#define CPUS DIRECTORY(NULL, SHOWN_FILE(cpus, show_cpus))
#define INTEL_FORMAT                                                                         \
	DIRECTORY("format", TEXT_FILE(event, "config:0-7"), TEXT_FILE(umask, "config:8-15"), \
		  TEXT_FILE(ldlat, "config1:0-15"))
/* clang-format off */
#define LOADS(terms) TEXT_FILE(mem-loads, terms ",ldlat=3")
#define STORES(terms) TEXT_FILE(mem-stores, terms)
#define AUXILIARY TEXT_FILE(mem-loads-aux, "event=0x03,umask=0x82")
/* clang-format on */
#define GOLDEN_COVE_EVENTS                                                                 \
	DIRECTORY("events", LOADS("event=0xcd,umask=0x1"), STORES("event=0xcd,umask=0x2"), \
		  AUXILIARY)

static const struct attribute_group *skylake_files[] = {
	INTEL_FORMAT, CAPS,
	DIRECTORY("events", LOADS("event=0xcd,umask=0x1"), STORES("event=0xd0,umask=0x82")), NULL
};
static const struct attribute_group *sapphire_files[] = { INTEL_FORMAT, CAPS, GOLDEN_COVE_EVENTS,
							  NULL };
static const struct attribute_group *big_core_files[] = { INTEL_FORMAT, CAPS, GOLDEN_COVE_EVENTS,
							  CPUS, NULL };
static const struct attribute_group *small_core_files[] = {
	INTEL_FORMAT, CAPS, CPUS,
	DIRECTORY("events", LOADS("event=0xd0,umask=0x5"), STORES("event=0xd0,umask=0x6")), NULL
};
static const struct attribute_group *zen_files[] = {
	DIRECTORY("format", TEXT_FILE(event, "config:0-7,32-35"), TEXT_FILE(umask, "config:8-15")),
	CAPS, NULL
};
static const struct attribute_group *ibs_files[] = {
	DIRECTORY("format", TEXT_FILE(cnt_ctl, "config:19")), NULL
};

/* The models */

#define INTEL(loads, stores) \
	.check = check_intel, .max_precise = 3, .load_code = loads, .store_code = stores

static struct standin standins[] = {
	{ .model = "skylake", .name = "cpu", .files = skylake_files, INTEL(0x01cd, 0x82d0) },
	{ .model = "kvm-guest",
	  .name = "cpu",
	  .files = skylake_files,
	  INTEL(0x01cd, 0x82d0),
	  .is_virtual = true },
	{ .model = "sapphire-rapids",
	  .name = "cpu",
	  .files = sapphire_files,
	  INTEL(0x01cd, 0x02cd),
	  .needs_auxiliary = true },
	{ .model = "alder-lake",
	  .name = "cpu_core",
	  .files = big_core_files,
	  INTEL(0x01cd, 0x02cd),
	  .cpus = &big_cores,
	  .needs_auxiliary = true },
	{ .model = "alder-lake",
	  .name = "cpu_atom",
	  .files = small_core_files,
	  INTEL(0x05d0, 0x06d0),
	  .has_dynamic_type = true,
	  .cpus = &small_cores,
	  .lacks_l1_misses = true },
	{ .model = "zen",
	  .name = "cpu",
	  .files = zen_files,
	  .check = check_amd,
	  .load_code = U16_MAX,
	  .store_code = U16_MAX },
	{ .model = "zen",
	  .name = "ibs_op",
	  .files = ibs_files,
	  .check = check_ibs,
	  .has_dynamic_type = true },
};

/* A disabled kprobe finds a function without patching it. */
static void *find_function(const char *name)
{
	struct kprobe probe = { .symbol_name = name, .flags = KPROBE_FLAG_DISABLED };

	if (register_kprobe(&probe))
		return NULL;
	unregister_kprobe(&probe);
	return probe.addr;
}

static int register_standin(struct standin *standin)
{
	standin->pmu = (struct pmu){ .module = THIS_MODULE,
				     .task_ctx_nr = perf_hw_context,
				     .capabilities = PERF_PMU_CAP_EXTENDED_HW_TYPE,
				     .attr_groups = standin->files,
				     .event_init = standin_event_init,
				     .add = standin_add,
				     .del = standin_del,
				     .start = standin_start,
				     .stop = standin_stop,
				     .read = standin_read };
#ifdef PERF_PMU_CAP_HETEROGENEOUS_CPUS
	/* Without it, Linux 6.1 lets only one PMU ever have the hardware context. */
	standin->pmu.capabilities |= PERF_PMU_CAP_HETEROGENEOUS_CPUS;
#endif
	if (standin->check == check_ibs) {
		standin->pmu.task_ctx_nr = perf_invalid_context;
		ibs = &standin->pmu;
	}

	int error = perf_pmu_register(&standin->pmu, standin->name,
				      standin->has_dynamic_type ? -1 : PERF_TYPE_RAW);

	standin->is_registered = !error;
	return error;
}

static void standin_exit(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(standins); i++) {
		if (standins[i].is_registered)
			perf_pmu_unregister(&standins[i].pmu);
	}
}

static int standin_init(void)
{
	int error = -ENODEV;

	core_overflow = find_function("perf_event_overflow");
	core_callchain = find_function("perf_callchain");
	core_account_interrupt = find_function("perf_event_account_interrupt");
	core_sample_took = find_function("perf_sample_event_took");
	if (!core_overflow || !core_callchain || !core_account_interrupt || !core_sample_took)
		return -ENOSYS;
	cpumask_set_cpu(0, &big_cores);
	cpumask_andnot(&small_cores, cpu_online_mask, &big_cores);
	for (size_t i = 0; i < ARRAY_SIZE(standins); i++) {
		if (strcmp(standins[i].model, model) != 0)
			continue;
		error = register_standin(&standins[i]);
		if (error) {
			standin_exit();
			break;
		}
	}
	return error;
}

module_init(standin_init);
module_exit(standin_exit);
MODULE_DESCRIPTION("A stand-in for the x86 PMU drivers, for tgprof's tests");
MODULE_LICENSE("Dual MIT/GPL");
