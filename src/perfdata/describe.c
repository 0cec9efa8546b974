#include "perfdata/describe.h"

#include "event/layout.h"

#define OFF_CPU_NAME "offcpu-time"
/* What perf asks for with --call-graph dwarf. On arm64 it may add a register of SVE's. */
#define X86_64_REGISTERS 0xff0fff
#define ARM64_REGISTERS 0x1ffffffff

bool event_is_dummy(const struct recorded_event *event)
{
	return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY;
}

bool event_is_off_cpu(const struct recorded_event *event)
{
	return event->attr.type == PERF_TYPE_SOFTWARE && event->name &&
	       streq(event->name, OFF_CPU_NAME);
}

/* A file that perf did not finish does not name its architecture, but the registers tell. */
static bool is_x86(const struct recording *recording, const struct recorded_event *event)
{
	if (recording->arch)
		return streq(recording->arch, "x86_64") || streq(recording->arch, "i686");
	return event->attr.sample_regs_user == X86_64_REGISTERS;
}

bool event_is_native(const struct recording *recording, const struct recorded_event *event)
{
#ifdef __x86_64__
	return is_x86(recording, event);
#else
	if (recording->arch)
		return streq(recording->arch, "aarch64") || streq(recording->arch, "arm64");
	return (event->attr.sample_regs_user & ~((u64)1 << 46)) == ARM64_REGISTERS;
#endif
}

/* For a file that has lost its names. An event that has no fixed name goes by its numbers. */
static char *name_from_attributes(const struct perf_event_attr *attr, const char *format)
{
	static const char *const fixed[][PERF_COUNT_HW_MAX] = {
		[PERF_TYPE_HARDWARE] = { "cycles", "instructions", "cache-references",
					 "cache-misses", "branches", "branch-misses", "bus-cycles",
					 "stalled-cycles-frontend", "stalled-cycles-backend",
					 "ref-cycles" },
		[PERF_TYPE_SOFTWARE] = { "cpu-clock", "task-clock", "page-faults",
					 "context-switches", "cpu-migrations", "minor-faults",
					 "major-faults", "alignment-faults", "emulation-faults",
					 "dummy" },
	};
	const char *only = attr->exclude_kernel ? ":u" : "";

	if (attr->exclude_user)
		only = ":k";
	if (format)
		return xstrndup(format, strcspn(format, "\n"));
	if (attr->type < ARRAY_SIZE(fixed) && attr->config < ARRAY_SIZE(fixed[0]))
		return xasprintf("%s%s", fixed[attr->type][attr->config], only);
	return xasprintf("type=%u/config=%#llx/%s", attr->type, attr->config, only);
}

static enum memory_source memory_source_of(const struct recording *recording,
					   const struct recorded_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	const char *pmu = table_get(&recording->pmu_names, attr->type);
	bool is_software = attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT ||
			   attr->type == PERF_TYPE_BREAKPOINT;

	if (pmu && streq(pmu, "ibs_op"))
		return MEMORY_SOURCE_IBS;
	if (is_software || !attr->precise_ip || (recording->arch && !is_x86(recording, event)))
		return MEMORY_SOURCE_NONE;
	/* On AMD, the kernel hands precise events to IBS. */
	table_for_each(slot, &recording->pmu_names) {
		if (streq(slot->value, "ibs_op"))
			return MEMORY_SOURCE_IBS;
	}
	return MEMORY_SOURCE_PEBS;
}

void describe_event(const struct recording *recording, struct recorded_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	const char *format = attr->type == PERF_TYPE_TRACEPOINT ?
				     table_get(&recording->formats, attr->config) :
				     NULL;
	bool is_software = attr->type == PERF_TYPE_SOFTWARE;
	bool is_clock = is_software && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
	enum memory_source source = memory_source_of(recording, event);

	if (!event->name)
		event->name = name_from_attributes(attr, format);
	event->is_described = true;
	event->is_off_cpu = event_is_off_cpu(event);
	event->has_format =
		format && layout_parse(&event->tracepoint, strchr(format, '\n') + 1) >= 0;
	event->raw = (struct raw_event){
		.label.unit = is_clock || event->is_off_cpu ? UNIT_NS : UNIT_COUNT,
		.has_address = attr->sample_type & (PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC),
		.memory_source =
			attr->sample_type & PERF_SAMPLE_DATA_SRC ? source : MEMORY_SOURCE_NONE,
		.may_skid = source != MEMORY_SOURCE_NONE,
	};
}
