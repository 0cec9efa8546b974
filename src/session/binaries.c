#include "session/binaries.h"

#include "base/fs.h"
#include "base/log.h"
#include "proc/live.h"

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

	for (char *rest = maps; procfs_next_code_file(&rest, &mapping);) {
		if (!names_mapping(wanted, mapping.path))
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

bool binary_try_open(struct binary *binary, const char *name, u32 tid)
{
	AUTO_FREE char *path = NULL;
	struct live_host live;
	struct files files;

	live_host_init(&live, 0);
	files_init(&files, &live.host, 0);

	struct root *root = root_get(&live.host.roots, tid);

	*binary = (struct binary){ .fd = open_mapped(&files, tid, name, &path) };
	if (binary->fd < 0)
		binary->fd = open_by_path(root, name, &path);

	const struct debug_search search = { { root, live.host.own_root }, path };

	if (binary->fd >= 0)
		binary->image = image_create(binary->fd, &search);
	root_put(root);
	files_deinit(&files);
	live_host_deinit(&live);
	return binary->image && binary->image->elf;
}

int binary_open(struct binary *binary, const char *name, const struct target *target)
{
	if (binary_try_open(binary, name, target ? view_of(target) : (u32)getpid()))
		return 0;
	if (!binary->image && !target)
		return log_error(
			"no file '%s'%s: give its path, which 'readlink /proc/PID/exe' shows for a running program",
			name, strchr(name, '/') ? "" : " on the PATH");
	if (!binary->image)
		return log_error(
			"cannot probe '%s': the target has no such file; give its path as the target sees it",
			name);
	return log_error("cannot probe %s: it is not an ELF file", binary->image->path);
}
