#include "session/probes.h"

#include <fcntl.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/suggest.h"
#include "proc/file.h"
#include "symbol/demangle.h"
#include "symbol/image.h"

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
	struct reported_mapping mapping;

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
static int aim_uprobe(struct event *event, int fd, const struct debug_search *search)
{
	struct image *image = image_create(fd, search, &(struct image_options){});
	struct perf_event_attr *attr = &event->encodings[0].attr;
	u64 address = 0;
	int result = image->elf ? find_function(event, image, &address) :
				  log_error("cannot probe %s: it is not an ELF file", search->path);
	const GElf_Phdr *segment = result ? NULL : image_segment_at(image, address);

	if (!result && (!segment || !(segment->p_flags & PF_X)))
		result =
			log_error("cannot probe %#lx in %s: it is not code", address, search->path);
	if (!result) {
		free(event->probe_file);
		event->probe_file = xasprintf("/proc/self/fd/%d", fd);
		attr->uprobe_path = (u64)event->probe_file;
		attr->probe_offset = address - segment->p_vaddr + segment->p_offset;
	}
	image_destroy(image);
	return result;
}

static int resolve_uprobe(struct event *event, u32 tid)
{
	AUTO_FREE char *path = NULL;
	struct files files;

	files_init(&files, 0);

	struct root *root = root_get(&files.roots, tid);
	int fd = open_mapped(&files, tid, event->probe_file, &path);

	if (fd < 0)
		fd = open_by_path(root, event->probe_file, &path);

	int result =
		fd < 0 ?
			log_error(
				"cannot probe '%s': the target has no such file; give its path as the target sees it",
				event->probe_file) :
			aim_uprobe(event, fd,
				   &(struct debug_search){ { root, files.own_root }, path });

	root_put(&files.roots, root);
	files_deinit(&files);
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

int probes_resolve(struct event_list *events, const struct target *target)
{
	array_for_each(event, &events->events) {
		if (event->kind == EVENT_UPROBE ?
			    resolve_uprobe(event, view_of(target)) :
			    event->kind == EVENT_KPROBE && resolve_kprobe(event))
			return -1;
	}
	return 0;
}

static int attach_uprobes(struct sources *sources, struct named_task *task)
{
	task->probed_thread = procfs_live_thread(task->pid);
	for (u32 i = 0; task->probed_thread && i < sources->events->events.count; i++) {
		if (sources->events->events.items[i].kind == EVENT_UPROBE &&
		    sources_attach(sources, i, task->probed_thread))
			return -1;
	}
	return 0;
}

static int attach_to_each_process(struct sources *sources, struct target *target)
{
	array_for_each(task, &target->tasks) {
		bool is_repeat = false;

		for (const struct named_task *earlier = target->tasks.items; earlier < task;
		     earlier++)
			is_repeat |= earlier->pid == task->pid;
		if (!is_repeat && attach_uprobes(sources, task))
			return -1;
	}
	return 0;
}

int probes_attach(struct sources *sources, struct target *target)
{
	/* Where the processes are known, a uprobe is planted in them alone. */
	bool processes_are_known = target->tasks.count && !target->follows_children,
	     has_uprobes = false;

	for (u32 i = 0; i < sources->events->events.count; i++) {
		enum event_kind kind = sources->events->events.items[i].kind;

		if (kind == EVENT_UPROBE && processes_are_known)
			has_uprobes = true;
		else if (kind >= EVENT_TRACEPOINT && kind <= EVENT_KPROBE &&
			 sources_attach(sources, i, 0))
			return -1;
	}
	return has_uprobes ? attach_to_each_process(sources, target) : 0;
}

int probes_follow_threads(struct sources *sources, struct target *target)
{
	array_for_each(task, &target->tasks) {
		u32 previous = task->probed_thread;

		if (!previous || procfs_has_memory(previous))
			continue;
		if (attach_uprobes(sources, task))
			return -1;
		if (task->probed_thread)
			log_note(
				"thread %u exited, so uprobes were attached again; calls in the 0.1 s before may be missing",
				previous);
	}
	return 0;
}
