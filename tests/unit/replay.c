#include "replay.h"

#include <fcntl.h>
#include <stdio.h>

#include "proc/procfs.h"

static char *directory;
static ARRAY(struct subject *) subjects;

char *replay_path(const char *name)
{
	return xasprintf("%s/%s", directory, name);
}

void replay_shell(const char *format, ...)
{
	AUTO_FREE char *command = NULL;
	va_list arguments;

	va_start(arguments, format);
	assert_true(vasprintf(&command, format, arguments) > 0);
	va_end(arguments);

	AUTO_FREE char *line = xasprintf("top=$PWD && cd %s && %s", directory, command);

	assert_int_equal(system(line), 0); // NOLINT
}

int replay_group_setup(void **state UNUSED)
{
	directory = xstrdup("/tmp/tgprof-replay-XXXXXX");
	return !mkdtemp(directory);
}

int replay_group_teardown(void **state UNUSED)
{
	replay_shell("rm -r %s", directory);
	array_for_each(subject, &subjects) {
		free((*subject)->path);
		free((*subject)->output.data);
		free(*subject);
	}
	free(subjects.items);
	memset(&subjects, 0, sizeof(subjects));
	free(directory);
	return 0;
}

const struct subject *subject_build(const char *name, const char *flags, const char *argument)
{
	array_for_each(known, &subjects) {
		if (streq(basename((*known)->path), name))
			return *known;
	}
	replay_shell(
		"gcc -O2 -g -fomit-frame-pointer -fpie -pie %s -o %s $top/tests/workloads/snapshot.c && ./%s %s > output",
		flags, name, name, argument);

	struct subject *subject = xcalloc(1, sizeof(*subject));
	AUTO_FREE char *output = replay_path("output");
	AUTO_CLOSE int fd = open(output, O_RDONLY | O_CLOEXEC);

	subject->path = replay_path(name);
	subject->output.length = read(fd, buffer_reserve(&subject->output, MIB), MIB);
	memcpy(&subject->snapshot, buffer_text(&subject->output), sizeof(struct snapshot));
	subject->stack = (const u8 *)subject->output.data + sizeof(struct snapshot);
	subject->maps =
		(const char *)subject->stack + (subject->snapshot.top - subject->snapshot.base);
	array_push(&subjects, subject);
	return subject;
}

static u64 now(struct host *host)
{
	return ((struct replay *)host)->now;
}

static s64 wall_offset(struct host *host)
{
	return ((struct replay *)host)->wall_offset;
}

static bool is_gone(struct host *host, u32 pid)
{
	return ((struct replay *)host)->is_gone[pid];
}

static void read_mappings(struct host *host, u32 pid, struct mapping_list *list)
{
	struct replay *replay = (struct replay *)host;

	array_for_each(mapping, &replay->present[pid].all)
		array_push(&list->all, *mapping);
}

static void read_changes(struct host *host)
{
	struct replay *replay = (struct replay *)host;
	struct change change = replay->unread;

	replay->unread.time = 0;
	if (change.time)
		replay_change(replay, change);
}

static int locate_file(struct host *host, const struct file_request *request, struct stat *status,
		       struct root **root UNUSED)
{
	return root_locate(host->own_root, request->path, 0, status);
}

static bool find_perf_map(struct host *host, u32 pid, u32 tid UNUSED,
			  struct perf_map_location *location)
{
	*location = (struct perf_map_location){ .root = root_ref(host->own_root),
						.path = xasprintf("%s/perf-%u.map", directory, pid),
						.owner = geteuid() };
	return true;
}

static const char *kernel_name(struct host *host, u64 address UNUSED)
{
	return ((struct replay *)host)->kernel_name;
}

static void set_text(struct buffer *buffer, const char *text)
{
	buffer->length = 0;
	buffer_add_text(buffer, text ?: "?");
}

static void keep_sample(struct sink *sink, const struct sample *sample)
{
	struct replay *replay = (struct replay *)((char *)sink - offsetof(struct replay, sink));

	replay->sample = *sample;
	set_text(&replay->name, sample->leaf.place->sym);
	set_text(&replay->dso, sample->leaf.place->dso);
	set_text(&replay->data, sample->datum.variable ?: sample->datum.region);
	set_text(&replay->frames, "");
	for (u32 i = 0; i < sample->depth; i++)
		buffer_printf(&replay->frames, "%s%s%s", i ? " " : "",
			      sample->stack[i].place->sym ?: "?",
			      sample->stack[i].inlined ? "(inlined)" : "");
}

void replay_restart(struct replay *replay, struct resolver_options options)
{
	options.max_frames = options.max_frames ?: 64;
	options.max_open_files = options.max_open_files ?: 256;
	resolver_destroy(replay->resolver);
	replay->resolver = resolver_create(&options, &replay->host, &replay->sink);
}

int replay_setup(void **state)
{
	struct replay *replay = xcalloc(1, sizeof(*replay));
	struct host *host = &replay->host;

	host_init(host);
	host->now = now;
	host->wall_offset = wall_offset;
	host->is_gone = is_gone;
	host->read_mappings = read_mappings;
	host->read_changes = read_changes;
	host->locate_file = locate_file;
	host->find_perf_map = find_perf_map;
	host->kernel_name = kernel_name;
	host->files_can_vanish = true;
	replay->sink.sample = keep_sample;
	replay_restart(replay, (struct resolver_options){ .follows_forks = true });
	*state = replay;
	return 0;
}

int replay_teardown(void **state)
{
	struct replay *replay = *state;

	resolver_destroy(replay->resolver);
	host_deinit(&replay->host);
	for (size_t i = 0; i < MAX_PID; i++)
		mapping_list_deinit(&replay->present[i]);
	free(replay->name.data);
	free(replay->dso.data);
	free(replay->frames.data);
	free(replay->data.data);
	free(replay);
	return 0;
}

struct reported_mapping code_at(u64 start, const char *path)
{
	struct reported_mapping mapping = anonymous_at(start, MAPPING_BYTES, true);

	mapping.path = path;
	mapping.inode = 1;
	return mapping;
}

struct reported_mapping anonymous_at(u64 start, u64 size, bool executable)
{
	return (struct reported_mapping){ .start = start,
					  .end = start + size,
					  .accessible = true,
					  .executable = executable,
					  .path = "" };
}

void replay_change(struct replay *replay, struct change change)
{
	struct raw_sink *input = resolver_input(replay->resolver);

	input->change(input, &change);
}

void replay_map(struct replay *replay, u64 time, u32 pid, struct reported_mapping mapping)
{
	replay_change(replay, (struct change){ .kind = CHANGE_MAP,
					       .time = time,
					       .pid = pid,
					       .tid = pid,
					       .mapping = mapping });
}

void replay_map_subject(struct replay *replay, u32 pid, const struct subject *subject)
{
	struct mapping_list *list = &replay->present[pid];

	list->text = xstrdup(subject->maps);
	for (char *rest = list->text; rest;) {
		struct reported_mapping mapping = {};

		if (procfs_parse_mapping(strsep(&rest, "\n"), &mapping))
			array_push(&list->all, mapping);
	}
}

const char *replay_sample(struct replay *replay, struct raw_sample sample)
{
	static const struct raw_event plain = { .label = { .name = "plain" } };
	static const struct raw_event access = { .label = { .name = "access", .index = 1 },
						 .has_address = true };
	struct raw_sink *input = resolver_input(replay->resolver);

	sample.event = sample.access ? &access : &plain;
	sample.tid = sample.pid;
	sample.comm = "replayed";
	replay->name.length = 0;
	input->sample(input, &sample);
	return buffer_text(&replay->name);
}

const char *replay_name(struct replay *replay, u64 time, u32 pid, u64 ip)
{
	return replay_sample(replay, (struct raw_sample){ .time = time, .pid = pid, .ip = ip });
}
