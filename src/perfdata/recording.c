#include "perfdata/recording.h"

#include "symbol/builds.h"
#include "symbol/elf.h"

#define TRACING_MAGIC "\027\010\104tracing"
#define EVENT_UPDATE_NAME 2

void recording_deinit(struct recording *recording)
{
	array_for_each(each, &recording->events) {
		struct recorded_event *event = *each;

		array_for_each(field, &event->tracepoint.fields)
			free(field->name);
		free(event->tracepoint.fields.items);
		free(event->name);
		free(event);
	}
	array_for_each(build_id, &recording->build_ids)
		free(*build_id);
	free(recording->build_ids.items);
	free(recording->events.items);
	table_clear(&recording->events_by_id, NULL);
	table_clear(&recording->formats, free);
	table_clear(&recording->pmu_names, free);
	pool_clear(&recording->paths);
	free(recording->hostname);
	free(recording->arch);
}

int recording_add_event(struct recording *recording, struct bytes attr, struct bytes ids)
{
	if (bytes_left(&attr) < PERF_ATTR_SIZE_VER0)
		return recording_corrupt(recording, "an event's attributes are too short");

	struct recorded_event *event = xcalloc(1, sizeof(*event));

	array_push(&recording->events, event);
	bytes_copy(&attr, &event->attr, MIN(bytes_left(&attr), sizeof(event->attr)));
	while (bytes_left(&ids) >= sizeof(u64))
		table_put(&recording->events_by_id, bytes_u64(&ids), event);

	u64 sample_bits = event->attr.sample_type & ~KNOWN_SAMPLE_BITS;
	u64 read_bits = event->attr.sample_type & PERF_SAMPLE_READ ?
				event->attr.read_format & ~KNOWN_READ_BITS :
				0;

	if (sample_bits || read_bits)
		return log_error(
			"%s is corrupt, or newer than this tgprof: its samples have unknown parts (%s %#lx)",
			recording->name, sample_bits ? "sample_type" : "read_format",
			sample_bits ?: read_bits);
	return 0;
}

static void replace_text(char **text, const char *with)
{
	free(*text);
	*text = *with ? xstrdup(with) : NULL;
}

static void add_names(struct recording *recording, struct bytes *bytes)
{
	u32 count = bytes_u32(bytes), attr_size = bytes_u32(bytes);

	for (u32 i = 0; i < count && !bytes->failed; i++) {
		bytes_skip(bytes, attr_size);

		u32 id_count = bytes_u32(bytes);
		const char *name = bytes_sized_text(bytes);
		struct bytes ids = bytes_part(bytes, (u64)id_count * sizeof(u64));
		struct recorded_event *event =
			id_count ? table_get(&recording->events_by_id, bytes_u64(&ids)) : NULL;

		if (!event && count == recording->events.count)
			event = recording->events.items[i];
		if (event)
			replace_text(&event->name, name);
	}
}

static void add_pmus(struct recording *recording, struct bytes *bytes)
{
	for (u32 count = bytes_u32(bytes); count && !bytes->failed; count--) {
		u32 type = bytes_u32(bytes);

		free(table_put(&recording->pmu_names, type, xstrdup(bytes_sized_text(bytes))));
	}
}

static void add_build_id(struct recording *recording, u16 misc, struct bytes *bytes)
{
	u16 mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;

	bytes_u32(bytes); /* the machine's pid */

	const u8 *id = bytes_skip(bytes, roundup(BUILD_ID_BYTES, sizeof(u64)));
	const char *path = bytes_text(bytes);

	if (bytes->failed || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER)
		return;

	size_t size = misc & MISC_BUILD_ID_HAS_SIZE ? MIN(id[BUILD_ID_BYTES], BUILD_ID_BYTES) :
						      BUILD_ID_BYTES;
	char *text = elf_format_build_id(id, size);
	/* A kernel that perf found a vmlinux for is listed under that file's path. */
	bool is_kernel = mode == PERF_RECORD_MISC_KERNEL && strstr(path, "vmlinux");
	u32 index = pool_add_text(&recording->paths, is_kernel ? KERNEL_PATH : path);

	if (index == recording->build_ids.count) {
		array_push(&recording->build_ids, text);
		return;
	}

	char **known = &recording->build_ids.items[index];

	/* Containers have different files at one path, and the table does not say whose is whose.
	 */
	if (*known && (!text || !streq(*known, text)))
		replace_text(known, "");
	free(text);
}

static void add_build_ids(struct recording *recording, struct bytes *bytes)
{
	while (bytes_remain(bytes)) {
		struct perf_event_header header;

		bytes_copy(bytes, &header, sizeof(header));

		struct bytes entry = bytes_part(bytes, (u64)header.size - sizeof(header));

		add_build_id(recording, header.misc, &entry);
		bytes->failed |= entry.failed;
	}
}

const char *recording_build_id(const struct recording *recording, const char *path)
{
	const struct pool_item *item = pool_find(&recording->paths, path, strlen(path));

	return item ? recording->build_ids.items[item->id] : NULL;
}

static void add_formats(struct recording *recording, const char *system, struct bytes *bytes)
{
	for (u32 count = bytes_u32(bytes); count && !bytes->failed; count--) {
		struct bytes file = bytes_part(bytes, bytes_u64(bytes));
		AUTO_FREE char *text = xstrndup((const char *)file.next, bytes_left(&file));
		const char *id = strstr(text, "\nID: "), *name = after_prefix(text, "name: ");

		/* The first line becomes the event's full name, and the format follows. */
		if (id && name)
			free(table_put(&recording->formats, strtoull(id + 5, NULL, 10),
				       xasprintf("%s:%.*s\n%s", system, (int)strcspn(name, "\n"),
						 name, text)));
	}
}

static void add_tracing_data(struct recording *recording, struct bytes *bytes)
{
	const void *magic = bytes_skip(bytes, strlen(TRACING_MAGIC));

	if (!magic || memcmp(magic, TRACING_MAGIC, strlen(TRACING_MAGIC)) != 0) {
		bytes->failed = true;
		return;
	}
	bytes_text(bytes);		    /* the version */
	bytes_skip(bytes, 2 + sizeof(u32)); /* the byte order, and the sizes of a long and a page */
	for (int i = 0; i < 2; i++) {
		bytes_text(bytes); /* header_page, then header_event */
		bytes_skip(bytes, bytes_u64(bytes));
	}
	add_formats(recording, "ftrace", bytes);
	for (u32 count = bytes_u32(bytes); count && !bytes->failed; count--)
		add_formats(recording, bytes_text(bytes), bytes);
}

static void add_clock(struct recording *recording, struct bytes *bytes)
{
	u32 version = bytes_u32(bytes);

	bytes_u32(bytes); /* the clock's id */

	u64 wall = bytes_u64(bytes), own = bytes_u64(bytes);

	if (version == 1)
		recording->wall_offset = wall - own;
}

static void add_hostname(struct recording *recording, struct bytes *bytes)
{
	replace_text(&recording->hostname, bytes_sized_text(bytes));
}

static void add_arch(struct recording *recording, struct bytes *bytes)
{
	replace_text(&recording->arch, bytes_sized_text(bytes));
}

static const struct {
	const char *name;
	void (*add)(struct recording *recording, struct bytes *bytes);
} features[] = {
	[FEATURE_TRACING_DATA] = { "tracepoint formats", add_tracing_data },
	[FEATURE_BUILD_ID] = { "build ids", add_build_ids },
	[FEATURE_HOSTNAME] = { "host name", add_hostname },
	[FEATURE_ARCH] = { "architecture", add_arch },
	[FEATURE_EVENT_DESC] = { "event names", add_names },
	[FEATURE_PMU_MAPPINGS] = { "PMU names", add_pmus },
	[FEATURE_CLOCK_DATA] = { "clock data", add_clock },
};

bool recording_uses_feature(u64 feature)
{
	return feature < ARRAY_SIZE(features) && features[feature].add;
}

int recording_add_feature(struct recording *recording, u64 feature, struct bytes bytes)
{
	if (!recording_uses_feature(feature) || !bytes_left(&bytes))
		return 0;
	features[feature].add(recording, &bytes);
	if (bytes.failed)
		return recording_corrupt(recording, "the section with its %s is malformed",
					 features[feature].name);
	return 0;
}

static int add_piped_event(struct recording *recording, struct bytes body)
{
	struct bytes start = body;

	bytes_u32(&start); /* the type */

	struct bytes attr = bytes_part(&body, bytes_u32(&start) ?: PERF_ATTR_SIZE_VER0);

	return recording_add_event(recording, attr, body);
}

static void update_event(struct recording *recording, struct bytes *body)
{
	u64 what = bytes_u64(body);
	struct recorded_event *event = table_get(&recording->events_by_id, bytes_u64(body));

	if (event && what == EVENT_UPDATE_NAME)
		replace_text(&event->name, bytes_text(body));
}

int recording_add_record(struct recording *recording, const struct perf_event_header *record)
{
	struct bytes body = record_body(record);
	u64 feature;

	switch (record->type) {
	case TYPE_ATTR:
		return add_piped_event(recording, body);
	case TYPE_FEATURE:
		feature = bytes_u64(&body);
		return recording_add_feature(recording, feature, body);
	case TYPE_BUILD_ID:
		add_build_id(recording, record->misc, &body);
		break;
	case TYPE_EVENT_UPDATE:
		update_event(recording, &body);
		break;
	case TYPE_AUXTRACE_INFO:
		recording->trace_kind = bytes_u32(&body);
		recording->omitted[OMITTED_TRACE]++;
		break;
	case TYPE_AUXTRACE:
		recording->omitted[OMITTED_TRACE]++;
		break;
	case TYPE_STAT:
		recording->omitted[OMITTED_COUNTS]++;
		break;
	default:
		if (record->type > TYPE_LAST_KNOWN && !recording->omitted[OMITTED_RECORDS]++)
			recording->first_unknown_type = record->type;
	}
	if (body.failed)
		return recording_corrupt(recording, "a record of type %u is too short",
					 record->type);
	return 0;
}

void recording_report_omissions(const struct recording *recording)
{
	static const char *const traces[] = { "hardware", "Intel PT", "Intel BTS",    "CoreSight",
					      "Arm SPE",  "s390",     "HiSilicon PTT" };
	static const char *const counted[OMISSION_KINDS] = {
		[OMITTED_BRANCHES] = "samples have branch stacks (LBR), which tgprof does not read",
		[OMITTED_COUNTS] =
			"records are counts from 'perf stat', which 'perf stat report' reads",
		[OMITTED_FOREIGN_STACKS] =
			"stacks are of another architecture and were not unwound: run tgprof on that one",
		[OMITTED_NARROW_STACKS] = "stacks are of 32-bit processes and were not unwound",
		[OMITTED_REGISTERS] =
			"samples have registers that are missing or in an unknown layout, and were not unwound",
		[OMITTED_DEFERRED] =
			"stacks lack their deferred user part, which came late or never",
		[OMITTED_FIELDS] =
			"samples have no fields, since their tracepoint's format is missing",
		[OMITTED_GUESTS] =
			"samples are in a guest or a hypervisor, whose code is not named",
		[OMITTED_STRAYS] = "samples belong to none of its events and were left out",
		[OMITTED_ORDER] = "records came too late to be put in time order",
	};
	const u64 *omitted = recording->omitted;
	u32 trace = recording->trace_kind < ARRAY_SIZE(traces) ? recording->trace_kind : 0;

	if (omitted[OMITTED_TRACE])
		log_note(
			"%s: its %s trace is not decoded: 'perf inject --itrace' makes samples of it",
			recording->name, traces[trace]);
	if (omitted[OMITTED_RECORDS])
		log_note("%s: %lu records of unknown types, such as %u, were skipped",
			 recording->name, omitted[OMITTED_RECORDS], recording->first_unknown_type);
	for (size_t i = 0; i < OMISSION_KINDS; i++) {
		if (omitted[i] && counted[i])
			log_note("%s: %lu %s", recording->name, omitted[i], counted[i]);
	}
}
