#include "session/probes.h"

#include <fcntl.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/suggest.h"
#include "capture/uprobe.h"
#include "event/fields.h"
#include "proc/debugger.h"
#include "proc/live.h"
#include "symbol/demangle.h"
#include "symbol/patch.h"

#define SEARCH_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* A thread whose mounts are the target's. With -a, or a command yet to start, they are our own. */
static u32 view_of(const struct target *target)
{
	struct ids pids = {};
	u32 tid = 0;

	array_for_each(cgroup, &target->cgroups)
		cgroup_list_processes(cgroup, &pids);
	array_for_each(task, &target->tasks)
		array_push(&pids.all, task->pid);
	for (size_t i = 0; i < pids.all.count && !tid; i++)
		tid = procfs_live_thread(pids.all.items[i]);
	free(pids.all.items);
	return tid ?: (u32)getpid();
}

/* "libc" stands for libc.so.6 too. */
static bool names_mapping(const char *wanted, const char *path)
{
	const char *rest = after_prefix(strchr(wanted, '/') ? path : basename(path), wanted);

	return rest && (!*rest || after_prefix(rest, ".so") || streq(rest, " (deleted)"));
}

/* The file that the target has mapped comes first: the one at its path may be a newer build. */
static int open_mapped(struct files *files, u32 tid, const char *wanted, char **path)
{
	AUTO_FREE char *maps = fs_read("/proc/%u/maps", tid);
	struct reported_mapping mapping = {};

	for (char *rest = maps; rest;) {
		if (!procfs_parse_mapping(strsep(&rest, "\n"), &mapping) || !mapping.executable ||
		    !mapping.inode || !names_mapping(wanted, mapping.path))
			continue;

		struct file *file = file_get(files, &mapping, tid);

		*path = xstrdup(file->path);
		return file_open(files, file,
				 &(struct file_view){ tid, mapping.start, mapping.end });
	}
	return -1;
}

static int open_by_path(const struct root *root, const char *wanted, char **path)
{
	const char *search_path = getenv("PATH") ?: SEARCH_PATH;
	AUTO_FREE char *directories = xstrdup(strchr(wanted, '/') ? "" : search_path);
	AUTO_FREE char *here = get_current_dir_name() ?: xstrdup("");
	struct stat status;
	int fd = -1;

	for (char *rest = directories; fd < 0 && rest;) {
		const char *directory = strsep(&rest, ":");

		free(*path);
		*path = wanted[0] == '/' ?
				xstrdup(wanted) :
				xasprintf("%s/%s", *directory ? directory : here, wanted);
		fd = open_located(root_locate(root, *path, 0, &status));
	}
	return fd;
}

static bool has_name(const struct span *function, const char *wanted, struct suggestions *near)
{
	AUTO_FREE char *readable = demangle(function->name);

	suggest_offer(near, readable);
	return streq(function->name, wanted) || streq(readable, wanted);
}

static int find_function(const struct event *event, struct image *image, u64 *address)
{
	struct suggestions near = { .typed = event->probe_function };
	const struct span *found = NULL;

	if (after_prefix(event->probe_function, "0x") && parse_u64(event->probe_function, address))
		return 0;
	array_for_each(function, &image->functions.all) {
		/* Demangling every name of a large binary is slow, and seldom needed. */
		if (streq(function->name, event->probe_function) &&
		    (!found || elf_span_is_old_version(found)))
			found = function;
	}
	for (size_t i = 0, exact = found != NULL; !exact && i < image->functions.all.count; i++) {
		const struct span *function = &image->functions.all.items[i];

		if (!has_name(function, event->probe_function, &near) ||
		    strstr(function->name, ".cold"))
			continue;
		if (found && found->start != function->start)
			return log_error(
				"'%s' is several functions in %s, such as %s and %s: give one of those names",
				event->probe_function, image->path, found->name, function->name);
		found = function;
	}
	if (!found && go_table_find_name(&image->go, event->probe_function, address))
		return 0;
	if (!found)
		return log_error(
			"no function '%s' in %s: %s", event->probe_function, image->path,
			suggest_text(
				&near,
				"install its debug symbols, or give an address such as 0x41230"));
	if (elf_span_is_resolver(found))
		return log_error(
			"'%s' in %s only chooses an implementation when the program loads: probe that one, by the name that samples show",
			event->probe_function, image->path);
	*address = found->start;
	return 0;
}

/* The kernel takes a path and a file offset. The path is that of a descriptor which stays open. */
static int aim_uprobe(struct event *event, int fd, struct image *image)
{
	struct perf_event_attr *attr = &event->encodings[0].attr;
	u64 address = 0;

	if (!image->elf)
		return log_error("cannot probe %s: it is not an ELF file", image->path);
	if (find_function(event, image, &address))
		return -1;

	const char *objection = patch_objection(image, fd, address);
	const GElf_Phdr *segment = image_segment_at(image, address);

	if (objection)
		return log_error(
			"cannot probe %#lx in %s: %s; 'objdump -d' shows other instructions to choose",
			address, image->path, objection);
	free(event->probe_file);
	event->probe_file = xasprintf("/proc/self/fd/%d", fd);
	attr->uprobe_path = (u64)event->probe_file;
	attr->probe_offset = address - segment->p_vaddr + segment->p_offset;
	/* 32-bit code passes its arguments on the stack. */
	if (gelf_getclass(image->elf) == ELFCLASS32) {
		array_for_each(field, &event->fields)
			field->offset = FIELD_ABSENT;
	}
	return 0;
}

static int resolve_uprobe(struct event *event, u32 tid)
{
	AUTO_FREE char *path = NULL;
	struct live_host live;
	struct files files;

	live_host_init(&live, 0);
	files_init(&files, &live.host, 0);

	struct root *root = root_get(&live.host.roots, tid);
	int fd = open_mapped(&files, tid, event->probe_file, &path);

	if (fd < 0)
		fd = open_by_path(root, event->probe_file, &path);

	const struct debug_search search = { { root, live.host.own_root }, path };
	struct image *image = fd < 0 ? NULL : image_create(fd, &search);
	int result = -1;

	if (image)
		result = aim_uprobe(event, fd, image);
	else
		log_note(
			"cannot probe '%s': the target has no such file; give its path as the target sees it",
			event->probe_file);
	image_destroy(image);
	root_put(root);
	files_deinit(&files);
	live_host_deinit(&live);
	return result;
}

static int resolve_kprobe(struct event *event)
{
	AUTO_FREE char *symbols = fs_read("/proc/kallsyms");
	struct suggestions near = { .typed = event->probe_function };
	AUTO_FREE char *needle = xasprintf(" %s", event->probe_function);

	event->encodings[0].attr.kprobe_func = (u64)event->probe_function;
	for (const char *at = symbols; at && (at = strstr(at, needle)); at++) {
		if (strchr("\t\n", at[strlen(needle)]))
			return 0;
	}
	for (char *rest = symbols; rest;) {
		char *line = strsep(&rest, "\n"), *type = strchr(line, ' ');

		if (type && (type[1] == 't' || type[1] == 'T') && type[2]) {
			*strchrnul(type, '\t') = '\0';
			suggest_offer(&near, type + strlen(" t "));
		}
	}
	return log_error("no kernel function '%s': %s", event->probe_function,
			 suggest_text(&near, "/proc/kallsyms lists them"));
}

/* Each would take the other's trap for the original instruction, and one would put it back. */
static int check_users_of_file(const struct event *event)
{
	struct debugged user = debugger_among_users(event->probe_file);

	if (!user.pid)
		return 0;
	return log_error(
		"cannot set '%s': it would be planted in every user of the file, and process %u is traced by process %u, whose breakpoints could then kill it; detach the debugger",
		event->name, user.pid, user.tracer);
}

static int check_debuggers(const struct event_list *events, const struct target *target)
{
	/* Counting goes through events on each CPU, which know no process. */
	bool is_planted_everywhere =
		events->options.counting || !target_has_fixed_processes(target);
	const struct event *intruder = NULL;

	array_for_each(event, &events->events) {
		if (event->kind == &uprobe_kind && is_planted_everywhere) {
			if (check_users_of_file(event))
				return -1;
		}
		if (event->kind->traps_target)
			intruder = event;
	}

	struct debugged member = intruder ? debugger_in_target(target) : (struct debugged){};

	if (!member.pid)
		return 0;
	return log_error(
		"cannot set '%s': process %u is traced by process %u, whose breakpoints could clash with it; detach the debugger",
		intruder->name, member.pid, member.tracer);
}

int probes_resolve(struct event_list *events, const struct target *target)
{
	array_for_each(event, &events->events) {
		if (event->kind == &uprobe_kind && resolve_uprobe(event, view_of(target)))
			return -1;
		if (event->kind == &kprobe_kind && resolve_kprobe(event))
			return -1;
	}
	return check_debuggers(events, target);
}

/* Returns a process that runs on without the thread through which it was probed, or 0. */
static u32 find_running_orphan(struct uprobes *uprobes)
{
	u32 pid;

	while ((pid = uprobes_find_orphan(uprobes)) && procfs_is_dying(pid))
		uprobes_dismiss(uprobes, pid);
	return pid;
}

static int plant_everywhere(const struct event_list *events, struct uprobes *uprobes, u32 orphan)
{
	log_note("process %u has lost its main thread, so every user of a probed file must trap",
		 orphan);
	array_for_each(event, &events->events) {
		if (event->kind == &uprobe_kind && check_users_of_file(event))
			return -1;
	}
	return uprobes_plant_everywhere(uprobes);
}

static int attach_to_each_process(struct sources *sources, struct target *target)
{
	struct uprobes *uprobes = uprobes_create(sources);

	if (!uprobes)
		return -1;
	target->uprobes = (struct attachment){ .data = uprobes, .destroy = uprobes_destroy };
	array_for_each(task, &target->tasks) {
		if (uprobes_add_process(uprobes, task->pid))
			return -1;
	}

	u32 orphan = find_running_orphan(uprobes);

	return orphan ? plant_everywhere(sources->events, uprobes, orphan) : 0;
}

int probes_attach(struct sources *sources, struct target *target)
{
	bool has_own_uprobes = false;

	for (u32 i = 0; i < sources->events->events.count; i++) {
		const struct event_kind *kind = sources->events->events.items[i].kind;

		if (kind == &uprobe_kind && target_has_fixed_processes(target))
			has_own_uprobes = true;
		else if (kind->attachment == ATTACH_ONCE && sources_attach(sources, i, 0))
			return -1;
	}
	return has_own_uprobes ? attach_to_each_process(sources, target) : 0;
}

int probes_follow_threads(struct sources *sources, struct target *target)
{
	struct uprobes *uprobes = target->uprobes.data;
	u32 orphan = uprobes ? find_running_orphan(uprobes) : 0;

	if (!orphan)
		return 0;

	/* Only an exec brings the main thread's id back to life, and it maps everything anew. */
	bool has_gap = !uprobes_outlive_thread(uprobes) || procfs_has_memory(orphan);

	if (plant_everywhere(sources->events, uprobes, orphan))
		return -1;
	if (has_gap)
		log_note("probed calls of the last %.2f s may be missing",
			 (double)uprobes_ns_since_all_alive(uprobes) / NS_PER_SEC);
	return 0;
}
